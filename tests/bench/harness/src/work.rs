//! The kinds of work that we and the peers are given over HTTP.

use anyhow::{Result, ensure};
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::json;

use crate::Options;
use crate::client::{Client, call, hello, modern, task_meta};
use crate::issuer::Issuer;
use crate::load::{CONNECTIONS, Calls, Load};
use crate::servers::{Kind, Server, Setup};
use crate::turns::{Series, alternate};

/// The connections for calls that take milliseconds.
const FEW: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Echo,
    Session,
    Jwt,
    Checked,
    Template,
    Task,
    Large,
    Lines,
    Progress,
}

/// Some work on some server.
pub type Entry = (Work, Kind);

/// The series of entries that have taken turns with each other.
pub struct Contest(pub Vec<(Entry, Series)>);

impl Work {
    pub fn title(self) -> &'static str {
        match self {
            Self::Echo => "Small `echo`, 64 connections",
            Self::Session => "Small `echo` in 64 sessions, 64 connections",
            Self::Jwt => "Small `echo` with a JWT that has been seen before, 64 connections",
            Self::Checked => "Small `echo` that is checked against its schema, 64 connections",
            Self::Template => "A read through a template, 64 connections",
            Self::Task => "A task from its start to its result, 64 connections",
            Self::Large => "1 MiB `echo`, 4 connections",
            Self::Lines => "1 MiB `echo` of short lines, 4 connections",
            Self::Progress => "One progress event of 1,000, 4 connections (p99 is for the call)",
        }
    }

    /// Whether a constant reply can stand for it.
    pub fn has_floor(self) -> bool {
        matches!(self, Self::Echo | Self::Large | Self::Lines)
    }

    /// Why a peer cannot do it.
    pub fn obstacle(self, kind: Kind) -> Option<&'static str> {
        (self == Self::Checked && kind == Kind::Rmcp).then_some("it has no validator")
    }

    /// Starts a server. One that is to check its calls must first refuse a bad one.
    fn start(self, options: &Options, kind: Kind, issuer: &Issuer) -> Result<Load> {
        let text = self.text();
        let issuer_url = (self == Self::Jwt).then_some(&*issuer.url);
        let sessions = self == Self::Session;
        let setup = Setup { text: &text, sessions, issuer: issuer_url, ..Setup::PINNED };
        let server = kind.start(options, setup)?;
        self.expect_refusal(&server, issuer)?;

        let on_each = |request| Calls::hello(vec![request; CONNECTIONS]);
        let on_few = |request| Calls { text, ..Calls::hello(vec![request; FEW]) };
        let calls = match self {
            Self::Echo => Calls::echo(),
            Self::Session => Calls::echo_in_sessions(&server)?,
            Self::Jwt => Calls::hello(issuer.tokens.iter().map(|it| echo_with(it)).collect()),
            Self::Checked => on_each(call("checked_echo", hello())),
            Self::Template => {
                on_each(modern("resources/read", json!({ "uri": "echo://texts/hello" })))
            }
            Self::Task => {
                let params =
                    json!({ "name": "echo_later", "arguments": hello(), "_meta": task_meta() });
                Calls { is_task: true, ..on_each(modern("tools/call", params)) }
            }
            Self::Large | Self::Lines => on_few(call("echo", json!({ "text": self.text() }))),
            Self::Progress => {
                Calls { events: 1000, ..on_few(call("count", json!({ "to": 1000 }))) }
            }
        };
        Load::new(server, &calls)
    }

    /// The text of the result.
    fn text(self) -> String {
        match self {
            Self::Large => prose(1 << 20),
            Self::Lines => (prose(71) + "\n").repeat((1 << 20) / 72) + &prose((1 << 20) % 72),
            Self::Progress => "done".into(),
            _ => "hello".into(),
        }
    }

    fn expect_refusal(self, server: &Server, issuer: &Issuer) -> Result<()> {
        let kind = server.kind;
        if self == Self::Jwt {
            let (message, _) = issuer.tokens[0].rsplit_once('.').unwrap_or_default();
            let (_, signature) = issuer.tokens[1].rsplit_once('.').unwrap_or_default();
            for bad in [call("echo", hello()), echo_with(&format!("{message}.{signature}"))] {
                let status = Client::connect(server)?.fetch(&bad)?.status();
                ensure!(status == 401, "{kind} gave {status} for a call with no valid token");
            }
        } else if self == Self::Checked {
            let bad = call("checked_echo", json!({ "text": "" }));
            let result = Client::connect(server)?.result(&bad)?;
            ensure!(result["isError"] == true, "{kind} took arguments that break the schema");
        }
        Ok(())
    }
}

impl Contest {
    /// Entries that are next to each other have their turns closest in time.
    pub fn hold(options: &Options, entries: &[Entry]) -> Result<Self> {
        entries.iter().try_for_each(|(_, kind)| options.build(*kind))?;
        let issuer = Issuer::start()?;
        let start = |(work, kind): &Entry| work.start(options, *kind, &issuer);
        let series = alternate(options, || entries.iter().map(start).collect())?;
        Ok(Self(entries.iter().copied().zip(series).collect()))
    }

    pub fn series(&self, entry: Entry) -> Option<&Series> {
        self.0.iter().find(|(it, _)| *it == entry).map(|(_, series)| series)
    }

    /// The series of the peer that has done `work` for the least CPU.
    pub fn best_peer(&self, work: Work) -> Option<&Series> {
        let peers = self.0.iter().filter(|((it, kind), _)| *it == work && kind.is_peer());
        peers.map(|(_, series)| series).min_by(|one, other| one.cost().total_cmp(&other.cost()))
    }
}

pub fn prose(bytes: usize) -> String {
    "some plain words, ".chars().cycle().take(bytes).collect()
}

fn echo_with(token: &str) -> HttpRequest {
    call("echo", hello()).header("Authorization", &format!("Bearer {token}"))
}
