"""`explain`: the steps of a JVP, as a table or a picture."""
