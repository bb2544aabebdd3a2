"""The entry point."""


def main() -> None:
    import typer

    from taskward.cli import operations

    app = typer.Typer(pretty_exceptions_enable=False)
    app.command("serve")(operations.serve)
    app.command("sweep")(operations.sweep)
    app.command("repair")(operations.repair)
    app.command("import")(operations.import_tasks)
    app.command("export")(operations.export_tasks)
    app.command("backup")(operations.backup)
    app(prog_name="taskward")
