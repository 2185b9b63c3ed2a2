"""Signing in and out."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from sprayline.web.auth import SESSION_LIFETIME_S
from sprayline.web.context import ConsoleDependency
from sprayline.web.guards import get_client_address

router = APIRouter(tags=["session"])


class Credentials(BaseModel):
    password: str


@router.post("/session", status_code=204)
async def sign_in(credentials: Credentials, request: Request, response: Response, console: ConsoleDependency) -> None:
    """Exchange the password for a session cookie."""
    authenticator = console.authenticator
    authenticator.validate_password(credentials.password, get_client_address(request))
    token = authenticator.create_token()
    response.set_cookie(authenticator.cookie_name, token, SESSION_LIFETIME_S, httponly=True, samesite="strict")


@router.delete("/session", status_code=204)
async def sign_out(response: Response, console: ConsoleDependency) -> None:
    """Remove the session cookie from this browser."""
    response.delete_cookie(console.authenticator.cookie_name)
