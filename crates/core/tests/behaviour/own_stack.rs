//! The limits that hold on a bare transport, behind any HTTP stack.

use mcp_sansio_testkit::wire::ExchangeReader;

use crate::prelude::*;

const MIB: usize = 1 << 20;

/// A transport with no `http1` before it.
struct Host {
    transport: Transport,
    now: Now,
}

impl Host {
    fn new(config: ConfigBuilder) -> Self {
        let transport = Transport::new(config.build().unwrap(), Seed::new([7; 32]));
        Self { transport, now: Now::new(Duration::ZERO, START) }
    }

    fn send(&mut self, request: HttpRequest) -> ExchangeReader {
        request.send(self.now, &mut self.transport)
    }

    fn open(&mut self, head: RequestHead) -> ExchangeReader {
        ExchangeReader::new(self.transport.open(self.now, head))
    }

    fn fetch(&mut self, request: HttpRequest) -> HttpResponse {
        self.send(request).read(&mut self.transport).unwrap().clone()
    }

    fn start(&mut self, request: HttpRequest) -> (ExchangeReader, CallId) {
        let reader = self.send(request);
        let called = self.events().into_iter().filter_map(|event| match event {
            Event::Request { call, .. } => Some(call),
            _ => None,
        });
        (reader, only(called.collect()))
    }

    /// A call whose result of so many bytes waits to be pulled.
    fn answered(&mut self, bytes: usize) -> ExchangeReader {
        let (reader, call) = self.start(call());
        self.transport.respond(self.now, call, Ok(text_result(&"x".repeat(bytes)))).unwrap();
        reader
    }

    fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.transport.poll_event()).collect()
    }

    fn aborted(&mut self) -> Vec<Exchange> {
        let aborted = self.events().into_iter().filter_map(|event| match event {
            Event::Aborted { exchange, .. } => Some(exchange),
            _ => None,
        });
        aborted.collect()
    }

    fn advance(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(at) = self.transport.poll_timeout().filter(|at| *at <= end.instant()) {
            self.now += at.saturating_duration_since(self.now.instant());
            self.transport.handle_timeout(self.now);
            self.transport.audit();
        }
        self.now = end;
    }
}

fn ping() -> HttpRequest {
    Client::new(JUNE).ping()
}

#[test]
fn a_response_that_nobody_pulls_ends_with_the_shutdown() {
    let mut host = Host::new(config());
    let mut reader = host.answered(10);
    host.transport.shutdown(host.now);

    host.advance(secs(25) - TICK);
    assert!(!host.transport.is_idle());
    host.advance(TICK);

    assert!(host.transport.is_idle());
    assert_eq!(host.aborted(), [reader.exchange()]);
    assert!(reader.read(&mut host.transport).is_none() && reader.is_aborted());
}

#[test]
fn the_error_at_the_end_of_a_shutdown_can_be_pulled_for_linger_time() {
    let mut host = Host::new(config().keep_alive(None));
    let [(mut prompt, _), (mut slow, _)] = [(); 2].map(|()| host.start(call()));
    host.transport.shutdown(host.now);
    host.advance(secs(26));

    prompt.read(&mut host.transport).unwrap().says("shut down");
    slow.pull(&mut host.transport);
    host.transport.handle_http(host.now, slow.exchange(), HttpEvent::Written);
    host.advance(secs(1));

    assert_eq!((host.aborted(), host.transport.is_idle()), (vec![slow.exchange()], true));
}

#[test]
fn a_result_that_nobody_pulls_is_freed_after_write_time() {
    let mut host = Host::new(config());
    let reader = host.answered(4 * MIB);

    host.advance(secs(60) - TICK);
    assert_eq!(host.aborted(), []);
    host.advance(TICK);

    assert_eq!(host.aborted(), [reader.exchange()]);
    assert_eq!((host.transport.stats(), host.transport.poll_timeout()), (Stats::default(), None));
}

#[test]
fn so_is_one_that_the_host_has_pulled_and_cannot_write() {
    let mut host = Host::new(config());
    let mut reader = host.answered(4 * MIB);
    assert!(reader.pull(&mut host.transport) && reader.pull(&mut host.transport));

    host.advance(secs(60) + secs(60) / 8);

    assert_eq!(host.aborted(), [reader.exchange()]);
    assert_eq!(host.transport.stats(), Stats::default());
}

#[test]
fn a_large_body_may_take_any_time_while_some_of_it_is_written() {
    let mut host = Host::new(config());
    let mut reader = host.answered(4 * MIB);
    assert!(reader.pull(&mut host.transport) && reader.pull(&mut host.transport));

    for _ in 0..10 {
        host.advance(secs(59));
        host.transport.handle_http(host.now, reader.exchange(), HttpEvent::Written);
    }

    assert!(reader.read(&mut host.transport).unwrap().is_complete());
}

#[test]
fn a_connection_of_http1_reports_its_writes() {
    let mut host = Host::new(config());
    let mut connection = http1::Connection::new(host.transport.config().clone(), host.now);
    connection.receive(host.now, &call().to_bytes());
    connection.drive(host.now, &mut host.transport);
    let Some(Event::Request { call, .. }) = host.events().pop() else { panic!("no call came") };
    host.transport.respond(host.now, call, Ok(text_result(&"x".repeat(MIB)))).unwrap();

    for _ in 0..10 {
        connection.consume(host.now, 1000);
        connection.drive(host.now, &mut host.transport);
        host.advance(secs(59));
    }

    assert_eq!(host.aborted(), []);
}

#[test]
fn a_stream_goes_on_while_it_is_pulled_and_its_call_ends_when_it_is_not() {
    let mut host = Host::new(config().keep_alive(None));
    let (mut reader, call) = host.start(call());
    (1..20).for_each(|done| host.transport.notify(host.now, call, progress(done)).unwrap());

    for _ in 0..10 {
        host.advance(secs(59));
        assert!(reader.pull(&mut host.transport) && !reader.is_aborted());
    }
    host.advance(secs(68));

    let reason = CancelReason::Disconnected;
    let is_cancelled =
        |it: &Event| matches!(it, Event::Cancelled { reason: why, .. } if *why == reason);
    assert!(host.events().iter().any(is_cancelled));
    assert!(host.transport.is_aborted(reader.exchange()));
}

#[test]
fn a_stream_with_nothing_to_pull_has_no_time_to_write() {
    let mut host = Host::new(config().keep_alive(None));
    let (mut reader, call) = host.start(call());
    host.transport.notify(host.now, call, progress(1)).unwrap();
    reader.read(&mut host.transport);

    host.advance(secs(600));

    assert!(host.transport.is_pending(call));
}

#[test]
fn a_sessions_call_outlives_a_stream_that_is_not_pulled_and_the_host_hears_of_a_resume() {
    let mut host = Host::new(with_sessions());
    let session = host.fetch(initialize(NOVEMBER)).header("mcp-session-id").map(String::from);
    let client = Client { session, ..Client::new(NOVEMBER) };
    let (mut first, call) = host.start(client.call());
    host.advance(secs(1));
    let last_event = only(first.read(&mut host.transport).unwrap().ids());
    host.transport.notify(host.now, call, progress(1)).unwrap();

    host.advance(secs(60));
    assert_eq!(host.aborted(), [first.exchange()]);
    let second = host.send(client.resume(&last_event));
    let mut third = host.send(client.resume(&last_event));

    assert_eq!(host.aborted(), [second.exchange()]);
    assert_eq!(third.read(&mut host.transport).unwrap().story(), "priming, progress 1");
}

#[test]
fn the_host_is_told_of_an_exchange_that_is_shed() {
    let mut host = Host::new(config().limits(memory(8 * MIB)));
    let calls = [(); 3].map(|()| host.start(call()));
    for (_, call) in &calls {
        host.now += secs(1);
        host.transport.respond(host.now, *call, Ok(text_result(&"x".repeat(3 * MIB)))).unwrap();
    }

    assert_eq!(host.aborted(), [calls[0].0.exchange()]);
}

#[test]
fn only_so_many_requests_wait_for_a_body_a_token_or_a_route() {
    let small = || config().limits(|it| *it = Limits::small());
    let route = HttpRequest::new("GET", "/healthz");
    for (config, request) in [
        (small(), call()),
        (protected(small()), bearer(call(), "ann")),
        (small().route("/healthz"), route),
    ] {
        let mut host = Host::new(config);
        let mut readers: Vec<_> = (0..100).map(|_| host.open(request.head())).collect();
        let refusals = readers.iter_mut().filter_map(|it| it.read(&mut host.transport));
        assert_eq!(refusals.inspect(|it| it.says("limits.connections")).count(), 96);

        host.transport.handle_http(host.now, readers[0].exchange(), HttpEvent::Closed);
        assert!(host.open(request.head()).read(&mut host.transport).is_none());
    }
}

#[test]
fn a_head_past_its_limits_gets_431() {
    let mut host = Host::new(config().limits(|it| (it.head_bytes, it.head_fields) = (1000, 5)));
    let full = ping().also("a", "1");

    assert_eq!(host.fetch(full.clone()).verdict(), OK);
    let many = host.fetch(full.also("a", "2"));
    let large = host.fetch(ping().also("a", &"x".repeat(1000)));

    assert_eq!([many.status(), large.status()], [431; 2]);
    many.says("limits.head_fields");
    large.says("limits.head_bytes");
}

#[test]
fn head_gets_the_length_and_no_body() {
    let mut host = Host::new(public(config()));
    for path in ["/mcp", "/nowhere", "/.well-known/oauth-protected-resource/mcp"] {
        let response = host.fetch(HttpRequest::new("HEAD", path));
        assert!(response.is_complete() && response.body().is_empty(), "{path}");
        assert_ne!(response.header("content-length"), Some("0"));
    }
}

#[test]
fn an_authority_is_checked_as_a_host_is() {
    let mut host = Host::new(config());
    let nameless = ping().without("Host");
    for (request, status) in [
        (nameless.clone().also(":authority", "localhost:80"), 200),
        (nameless.clone().also(":authority", "evil.test"), 403),
        (ping().also(":authority", "evil.test"), 403),
        (ping().target("http://localhost/mcp").also(":authority", "evil.test"), 403),
        (nameless.clone().target("http://evil.test/mcp"), 403),
        (nameless, 400),
    ] {
        let mut head = request.head();
        head.set_has_connection();
        let mut reader = host.open(head);
        for event in [HttpEvent::Body(request.body().to_vec().into()), HttpEvent::End] {
            host.transport.handle_http(host.now, reader.exchange(), event);
        }

        assert_eq!(reader.read(&mut host.transport).unwrap().status(), status, "{request:?}");
        assert_eq!(host.fetch(request.clone()).status(), status, "{request:?}");
    }
}

#[test]
fn a_request_of_http_1_0_need_not_name_a_host() {
    let mut host = Host::new(config());
    let mut head = HttpRequest::new("OPTIONS", "/mcp").without("Host").head();
    head.set_http10();

    assert_eq!(host.open(head).read(&mut host.transport).unwrap().status(), 204);
}

#[test]
fn an_event_that_can_no_longer_be_answered_is_left_out() {
    let note = Client::new(JUNE).notification("notifications/x", json!({}));
    for (config, request) in [
        (config(), note),
        (config(), subscribe_to_tools()),
        (protected(config()), bearer(call(), "ann")),
        (config().check_heads(true), call()),
        (config().route("/healthz"), HttpRequest::new("GET", "/healthz")),
    ] {
        let mut host = Host::new(config);
        let mut reader = host.send(request);
        host.advance(secs(30));

        assert!(reader.read(&mut host.transport).unwrap().verdict().1 < 0);
        for event in host.events() {
            assert!(matches!(event, Event::Refused(_) | Event::Cancelled { .. }), "{event:?}");
        }
    }
}

#[test]
fn so_is_news_of_room_or_of_an_abort_that_comes_too_late() {
    let mut host = Host::new(config().limits(|it| it.stream_bytes = 100));
    let (mut reader, call) = host.start(call());
    while host.transport.notify(host.now, call, sized(100)).is_ok() {}
    reader.read(&mut host.transport);
    host.transport.respond(host.now, call, Ok(Json::empty_object())).unwrap();
    host.advance(secs(60));
    reader.read(&mut host.transport);

    assert!(reader.is_aborted() && host.events().is_empty());
}

#[test]
fn a_body_that_comes_with_its_head_is_answered_as_one_that_follows() {
    let long = HttpRequest::modern(1, "server/discover", json!({ "pad": "x".repeat(1000) }));
    for (request, status) in [
        (HttpRequest::modern(1, "server/discover", json!({})), 200),
        (HttpRequest::new("GET", "/mcp"), 405),
        (long.clone().header("Origin", "https://other.example"), 403),
        (long.clone().header("Accept", "text/html"), 406),
        (long.clone().without("Content-Length"), 413),
        (long, 413),
    ] {
        let mut host = Host::new(config().limits(|it| it.body_bytes = 1000));
        let body = Some(request.body().to_vec().into());
        let mut whole =
            ExchangeReader::new(host.transport.open_with_body(host.now, request.head(), body));
        let response = whole.read(&mut host.transport).unwrap().clone();

        assert_eq!(response.status(), status);
        assert_eq!(response, host.fetch(request));
        host.transport.audit();
    }
}
