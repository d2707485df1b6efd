//! One trace, from a client's `traceparent` to an OpenTelemetry exporter.

use mcp_sansio_blocking::{Call, Config, Server, text_result};
use mcp_sansio_testkit::TestClient;
use mcp_sansio_testkit::wire::HttpRequest;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::support::{call, call_with, connect_to, exchange};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn parent(span: &str) -> String {
    format!("00-{TRACE}-{span}-01")
}

fn server() -> mcp_sansio_blocking::ServerBuilder {
    let handler = async |_: Call| Ok(tracing::info_span!("query").in_scope(|| text_result("done")));
    Server::builder(Config::builder("traces", "1").build().unwrap(), handler)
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
