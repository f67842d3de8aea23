"""Back ends. Each implements `abi.driver.Driver`, and loads its libraries only when asked."""
