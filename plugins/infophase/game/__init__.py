"""The multiplayer phasing game: rules, storage, web application and page."""
