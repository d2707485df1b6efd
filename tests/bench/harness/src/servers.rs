//! Builds and starts the servers, and reads what they use from `/proc`.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fmt, fs, thread};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use serde_json::json;

use crate::Options;

pub const MANIFEST: &str = "tests/bench/Cargo.toml";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Tokio,
    Smol,
    Blocking,
    Axum,
    Rmcp,
    TowerMcp,
    /// A floor: bare hyper with a constant reply.
    Hyper,
    /// A floor: an axum route with a constant reply.
    AxumRoute,
    /// A floor: tokio and httparse with a constant reply.
    Httparse,
}

/// How a server is started.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub sessions: bool,
    pub threads: usize,
    /// The command that starts it, such as one that pins it to a core.
    pub wrapper: &'a [&'a str],
    /// The text in a floor's constant reply.
    pub text: &'a str,
    /// The URL of the issuer whose tokens it is to require.
    pub issuer: Option<&'a str>,
    /// More flags.
    pub flags: &'a [&'a str],
}

/// A server's process, which ends when this is dropped.
pub struct Server {
    pub kind: Kind,
    pub address: SocketAddr,
    pub process: Child,
}

impl Kind {
    pub const ADAPTERS: &[Self] = &[Self::Tokio, Self::Smol, Self::Blocking];

    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub fn is_ours(self) -> bool {
        !self.is_peer() && !self.is_floor()
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Rmcp | Self::TowerMcp)
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Hyper | Self::AxumRoute | Self::Httparse)
    }

    /// One package at a time, so that cargo merges no features.
    pub fn build(self, options: &Options) -> Result<()> {
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--quiet", "--release", "--target-dir"]).arg(self.dir(options));
        match self.is_ours() && options.needs_fixture() {
            true => cargo.args(["-p", "mcp-sansio-tests", "--bin", "fixture-server"]),
            false => cargo.args(["--manifest-path", MANIFEST, "-p", &self.program(options)]),
        };
        output(&mut cargo).map(drop)
    }

    /// Starts it with pipes for its input and output, and does not wait for it.
    pub fn spawn(self, options: &Options, setup: Setup<'_>) -> Result<Server> {
        let program = self.dir(options).join("release").join(self.program(options));
        let mut words = setup.wrapper.iter().map(PathBuf::from).chain([program]);
        let mut command = Command::new(words.next().context("it has a program")?);
        command
            .args(words)
            .env_remove("BENCH_ISSUER")
            .envs(setup.issuer.map(|it| ("BENCH_ISSUER", it)));
        if self.is_ours() {
            command.args([
                "--listen",
                "127.0.0.1:0",
                "--log",
                "error",
                "--runtime",
                &self.to_string(),
            ]);
            command.args(["--threads", &setup.threads.to_string()]);
            command.args(setup.sessions.then_some(["--handshake", "sessions"]).iter().flatten());
        } else if setup.sessions {
            command.arg("--sessions");
        }
        command.args(setup.flags);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let process = process.with_context(|| format!("cannot run {command:?}"))?;
        Ok(Server { kind: self, address: ([127, 0, 0, 1], 0).into(), process })
    }

    pub fn start(self, options: &Options, setup: Setup<'_>) -> Result<Server> {
        let mut server = self.spawn(options, setup)?;

        let mut input = server.process.stdin.take().context("it has a pipe")?;
        if self.is_floor() {
            let result = json!({ "content": [{ "type": "text", "text": setup.text }] });
            input.write_all(
                json!({ "jsonrpc": "2.0", "id": 1, "result": result }).to_string().as_bytes(),
            )?;
        }
        drop(input);
        let mut url = String::new();
        BufReader::new(server.process.stdout.as_mut().context("it has a pipe")?)
            .read_line(&mut url)?;
        let address = url.split('/').nth(2).with_context(|| format!("{self} printed no URL"))?;
        server.address = address.parse()?;
        Ok(server)
    }

    pub fn program(self, options: &Options) -> String {
        match self.is_ours() {
            true if options.needs_fixture() => "fixture-server".into(),
            true => "bench-ours".into(),
            false => format!("bench-{self}"),
        }
    }

    fn dir(self, options: &Options) -> PathBuf {
        if self.is_ours() { options.ours.clone() } else { options.dir.join("peers") }
    }
}

impl Setup<'_> {
    pub const PINNED: Self = Self {
        sessions: false,
        threads: 1,
        wrapper: &["taskset", "-c", "0"],
        text: "hello",
        issuer: None,
        flags: &[],
    };
    pub const SESSIONS: Self = Self { sessions: true, ..Self::PINNED };
}

impl Server {
    /// Seconds of CPU so far, in all threads, the kernel's work for them included.
    pub fn cpu(&self) -> Result<f64> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.process.id().try_into()?))?;
        Ok(Duration::from(clock_gettime(clock)?).as_secs_f64())
    }

    /// Gives it a moment to fall asleep before reading its CPU. For a thread that is running, the
    /// kernel's count can be milliseconds behind.
    pub fn cpu_at_rest(&self) -> Result<f64> {
        thread::sleep(Duration::from_micros(500));
        self.cpu()
    }

    /// Resident bytes. Unlike `status`, this file counts them exactly.
    pub fn memory(&self) -> Result<f64> {
        let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.process.id()))?;
        Ok(number_after(&rollup, "Rss:")? * 1024.0)
    }

    /// The most resident bytes so far.
    pub fn peak_memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        Ok(number_after(&status, "VmHWM:")? * 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub fn start_valkey(kind: Kind, wrapper: &[&str]) -> Result<Server> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).args([
        "valkey-server",
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--port",
    ]);
    let mut process = command.arg(address.port().to_string()).stdout(Stdio::piped()).spawn()?;
    let log = BufReader::new(process.stdout.as_mut().context("it has a pipe")?);
    let ready = log.lines().map_while(Result::ok).find(|line| line.contains("Ready to accept"));
    let valkey = Server { kind, address, process };
    ready.map(|_| valkey).context("valkey-server did not start; is it on PATH?")
}

/// Runs a command to its end, and gives what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.with_context(|| format!("no {label:?} in {text}"))?.replace(',', "").parse()?)
}
