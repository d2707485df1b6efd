//! The handler as rmcp's service loop calls it.

use std::borrow::Cow;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolResponse, ClientCapabilities, ClientNotification, ClientRequest,
    InitializeResultMethod, ProtocolVersion, ServerConfig, ServerResult,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::mpsc;

pub(crate) struct Service<H>(pub(crate) Arc<H>);

/// Travels with a notification, and is dropped when the handler gets that.
#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) _held: mpsc::Sender<Infallible>,
}

impl<H: ServerHandler> Service<H> {
    /// rmcp's own dispatch refuses `input_required` for a handshake-era client, whom our transport
    /// can ask. So the three methods that may give that result go around it.
    async fn dispatch(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let has_handshake = context.protocol_version().is_none_or(|it| it.has_initialize());
        let mut result = match request {
            ClientRequest::CallToolRequest(request) if has_handshake => {
                self.call_tool(request.params, context).await?.into()
            }
            ClientRequest::GetPromptRequest(request) if has_handshake => {
                self.0.get_prompt(request.params, context).await?.into()
            }
            ClientRequest::ReadResourceRequest(request) if has_handshake => {
                self.0.read_resource(request.params, context).await?.into()
            }
            ClientRequest::InitializeRequest(request) => {
                let result = self.0.initialize(request.params, context).await?;
                let info = self.0.get_info().with_protocol_version(result.protocol_version.clone());
                // The transport then answers, with whatever has been set since it read `get_info`.
                if result == info {
                    return Err(ErrorData::method_not_found::<InitializeResultMethod>());
                }
                return Ok(ServerResult::InitializeResult(result));
            }
            other => return rmcp::Service::handle_request(&*self.0, other, context).await,
        };
        ServerResult::strip_non_object_output_for_legacy_peer(&mut result);
        Ok(result)
    }

    async fn call_tool(
        &self,
        params: rmcp::model::CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let takes_tasks = context.client_capabilities().is_some_and(|it| it.supports_tasks());
        match self.0.call_tool(params, context).await? {
            CallToolResponse::Task(_) if !takes_tasks => {
                let needed = ClientCapabilities::builder().enable_tasks().build();
                Err(ErrorData::missing_required_client_capability(needed))
            }
            response => Ok(response),
        }
    }
}

impl<H: ServerHandler> rmcp::Service<RoleServer> for Service<H> {
    /// rmcp's loop would leave a request that panics without an answer.
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let outcome = AssertUnwindSafe(self.dispatch(request, context)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(ErrorData::internal_error("the handler failed", None)))
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        mut context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        context.extensions.remove::<Receipt>();
        rmcp::Service::handle_notification(&*self.0, notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        ServerHandler::get_info(&*self.0)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ServerHandler::supported_protocol_versions(&*self.0)
    }
}
