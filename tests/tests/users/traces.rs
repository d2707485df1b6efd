//! One trace, from a client's `traceparent` to an OpenTelemetry exporter.

use mcp_sansio_blocking::{
    Call, Config, Failure, Handler, Prompt, Prompts, Server, Tool, Tools, text_result,
};
use mcp_sansio_testkit::TestClient;
use mcp_sansio_testkit::wire::HttpRequest;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::{Value, json};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::support::{call, call_with, connect_to, exchange};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn parent(span: &str) -> String {
    format!("00-{TRACE}-{span}-01")
}

fn server() -> mcp_sansio_blocking::ServerBuilder {
    let handler = async |_: Call| Ok(tracing::info_span!("query").in_scope(|| text_result("done")));
    let tools = Tools::new().tool(Tool::new("greet", "Greets."), handler).unwrap();
    Server::builder(Config::builder("traces", "1").build().unwrap(), tools)
}

/// The client runs the server on this thread, so a subscriber of this thread sees it all.
fn export(work: impl FnOnce()) -> Vec<SpanData> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), work);
    exporter.get_finished_spans().unwrap()
}

#[test]
fn a_trace_arrives_whole() {
    let mut spans = export(|| {
        let mut client = TestClient::new(server().trace_parent(|span, context| {
            span.set_parent(TraceContextPropagator::new().extract(context)).unwrap();
        }));
        let meta = json!({ "traceparent": parent("b7ad6b7169203331"), "tracestate": "a=b" });
        client.request("server/discover", json!({ "_meta": meta })).unwrap();
        client.request("tools/call", json!({ "name": "greet", "_meta": meta })).unwrap();
    });

    spans.retain(|span| span.span_context.trace_id().to_string() == TRACE);
    let [discover, query, call] = &spans[..] else { panic!("{spans:#?}") };
    assert_eq!(
        [&discover.name, &query.name, &call.name],
        ["server/discover", "query", "tools/call greet"]
    );
    assert_eq!(query.parent_span_id, call.span_context.span_id());
    for span in [discover, call] {
        assert_eq!(span.parent_span_id.to_string(), "b7ad6b7169203331");
        assert_eq!((&span.span_kind, &span.status), (&SpanKind::Server, &Status::Unset));
        assert_eq!(span.span_context.trace_state().get("a"), Some("b"));
    }
}

/// The names of the spans of `requests`, each of which is a method and a name.
fn names(handler: impl Handler, requests: &[(&str, &str)]) -> Vec<String> {
    let server = Server::builder(Config::builder("traces", "1").build().unwrap(), handler);
    let spans = export(|| {
        let mut client = TestClient::new(server);
        for (method, name) in requests {
            client.request(method, json!({ "name": name })).ok();
        }
    });
    let is_ours = |name: &String| !["tools/list", "server/discover"].contains(&&**name);
    spans.into_iter().map(|span| span.name.into_owned()).filter(is_ours).collect()
}

#[test]
fn a_client_cannot_choose_the_name_of_a_span() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}

    let draft = async |_: Call, _: Nothing| Ok::<_, Failure>(String::from("Write."));
    let prompts = Prompts::new().prompt(Prompt::new("draft", "Drafts."), draft).unwrap();
    let tools =
        Tools::new().tool(Tool::new("greet", "Greets."), async |_: Call| Ok(text_result("")));
    let own = async |_: Call, _: Value| Ok::<_, Failure>(json!({}));
    let registry = tools.unwrap().method("acme/own", own).unwrap().otherwise(prompts);
    let cases = [
        (("tools/call", "greet"), "tools/call greet"),
        (("tools/call", "made_up"), "tools/call"),
        (("tools/call", "draft"), "tools/call"),
        (("prompts/get", "draft"), "prompts/get draft"),
        (("prompts/get", "made_up"), "prompts/get"),
        (("acme/own", "made_up"), "acme/own"),
        (("made/up", "greet"), "mcp"),
    ];

    let handler = registry.around(async |call, next| next.call(call).await);
    assert_eq!(names(handler, &cases.map(|it| it.0)), cases.map(|it| it.1));
    let any = async |_: Call| Ok(text_result(""));
    assert_eq!(names(any, &[("tools/call", "made_up"), ("made/up", "")]), ["tools/call", "mcp"]);
}

#[test]
fn meta_outranks_the_header() {
    crate::spans::record();
    let (sender, parents) = std::sync::mpsc::channel();
    let server =
        server().trace_parent(move |_, it| sender.send(it["traceparent"].clone()).unwrap());
    let mut client = connect_to(server.build().unwrap());
    let with_header = |request: HttpRequest| request.header("Traceparent", &parent("1"));

    exchange(&mut client, &call("t", json!({})));
    exchange(&mut client, &with_header(call("t", json!({}))));
    exchange(
        &mut client,
        &with_header(call_with("t", json!({ "_meta": { "traceparent": parent("2") } }))),
    );

    assert_eq!(parents.try_iter().collect::<Vec<_>>(), [parent("1"), parent("2")]);
}

#[test]
fn a_list_in_several_fields_is_read_whole() {
    crate::spans::record();
    let (sender, contexts) = std::sync::mpsc::channel();
    let server = server().trace_parent(move |_, it| sender.send(it.clone()).unwrap());
    let request = call("t", json!({})).header("Traceparent", &parent("1"));
    let request = request.also("Tracestate", "a=1").also("tracestate", "b=2,c=3");

    exchange(
        &mut connect_to(server.build().unwrap()),
        &request.also("Baggage", "d=4").also("Baggage", "e=5"),
    );

    let context = contexts.try_recv().unwrap();
    assert_eq!([&context["tracestate"], &context["baggage"]], ["a=1,b=2,c=3", "d=4,e=5"]);
}
