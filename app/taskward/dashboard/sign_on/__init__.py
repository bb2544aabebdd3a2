"""Single sign-on through an OpenID provider."""
