"""What the clients do meanwhile. `work` ends by itself once the stage is calm, and `serve` is cancelled."""
