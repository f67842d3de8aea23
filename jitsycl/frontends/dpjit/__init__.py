"""`@js.dpjit`: the function runs as Python, over stand-ins for its arrays that record what it does."""
