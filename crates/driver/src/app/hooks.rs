//! The application's functions beside its handler. A future runs none of them until it is polled.

use std::sync::OnceLock;

use mcp_sansio::{
    Error, Filter, Outcome, Principal, Request, RequestHead, Response, Token, TokenError,
};

use super::handler::Boxed;
use super::server::Server;
use super::telemetry;
use super::visibility::Visibility;

type Verifier = Box<dyn Fn(&Server, Token) -> Boxed<Result<Principal, TokenError>> + Send + Sync>;
type Route = Box<dyn Fn(Server, RequestHead) -> Boxed<Response> + Send + Sync>;
type Check = Box<dyn Fn(RequestHead) -> Boxed<Result<(), Error>> + Send + Sync>;
type Identify = Box<dyn Fn(RequestHead) -> Boxed<Result<Option<Principal>, Error>> + Send + Sync>;
type Observer = Box<dyn Fn(&Outcome) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(super) verifier: Option<Verifier>,
    pub(super) routes: Vec<(String, Route)>,
    pub(super) checks: Vec<Check>,
    pub(super) identify: Option<Identify>,
    pub(super) observers: Vec<Observer>,
    pub(super) visibility: Option<Visibility>,
    pub(super) first_withheld: OnceLock<()>,
}

pub(super) fn verify(server: &Server, token: Token) -> Boxed<Result<Principal, TokenError>> {
    let verify = server.0.hooks.verifier.as_ref().expect("a server that takes tokens has one");
    verify(server, token)
}

pub(super) async fn route(server: Server, head: RequestHead) -> Response {
    let wanted = head.path().trim_end_matches('/');
    match server.0.hooks.routes.iter().find(|(path, _)| path.trim_end_matches('/') == wanted) {
        Some((_, answer)) => answer(server.clone(), head).await,
        None => Response::empty(404),
    }
}

pub(super) async fn check(server: Server, head: RequestHead) -> Result<Option<Principal>, Error> {
    for check in &server.0.hooks.checks {
        check(head.clone()).await?;
    }
    match &server.0.hooks.identify {
        Some(identify) => identify(head).await,
        None => Ok(None),
    }
}

pub(super) async fn listen(
    server: Server,
    request: Request,
    mut filter: Filter,
) -> Result<Filter, Error> {
    if let Some(rule) = &server.0.hooks.visibility
        && rule.narrow_filter(request.principal(), &mut filter)
    {
        server.0.hooks.first_withheld.get_or_init(telemetry::resources_withheld);
    }
    server.0.handler.listen(request, filter).await
}
