"""The JSON API. The `router` of every module here is served under /api, behind the guards."""
