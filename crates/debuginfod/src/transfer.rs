//! One download, within the limits on its time and its size.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::settings::{Address, Settings};

/// A server must send this much within each time-out.
const LEAST_BYTES: u64 = 100 << 10;
const PIECE_SIZE: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("it does not have the file")]
    NotFound,
    #[error("{0}")]
    Unreachable(String),
    #[error(
        "its files must be signed (ima:enforcing), which tison cannot check; to trust it anyway, \
         put ima:ignore before it in DEBUGINFOD_URLS"
    )]
    Unverifiable,
    #[error("it sent too little for {} s (DEBUGINFOD_TIMEOUT)", .0.as_secs())]
    Silent(Duration),
    #[error("it answered with HTTP status {0}")]
    Status(u16),
    #[error("the download broke off: {0}")]
    Broken(io::Error),
    #[error("the download took over {} s (DEBUGINFOD_MAXTIME)", .0.as_secs())]
    TooSlow(Duration),
    #[error("the file has over {0} bytes (DEBUGINFOD_MAXSIZE)")]
    TooLarge(u64),
    #[error(transparent)]
    Write(io::Error),
}

enum Piece {
    Size(u64),
    Bytes(Vec<u8>),
    End(Result<(), Failure>),
}

pub(crate) fn agent(settings: &Settings) -> Agent {
    #[expect(
        deprecated,
        reason = "it lacks only post-quantum key exchange; aws-lc is a far larger C build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    let name = concat!("tison/", env!("CARGO_PKG_VERSION"));
    let config = Agent::config_builder().tls_config(tls.build()).user_agent(name);
    config.proxy(settings.proxy.clone()).build().into()
}

/// Copies what `server` has for `route` to `out`. A thread of its own receives, since ureq can limit
/// the whole time of a download but not a pause within it.
pub(crate) fn copy(
    agent: &Agent,
    settings: &Settings,
    server: &Address,
    route: &str,
    out: &mut impl Write,
    progress: impl Fn(u64, Option<u64>),
) -> Result<(), Failure> {
    // elfutils trusts what it finds in the cache that we share.
    if server.needs_signatures {
        return Err(Failure::Unverifiable);
    }
    let url = format!("{}/buildid/{route}", server.url);
    let (send, pieces) = mpsc::sync_channel(4);
    let agent = agent.clone();
    let own_settings = settings.clone();
    let receiver = std::thread::Builder::new().spawn(move || {
        let received = receive(&agent, &own_settings, &url, &send);
        let _ = send.send(Piece::End(received));
    });
    receiver.map_err(|why| Failure::Unreachable(format!("cannot start a thread: {why}")))?;

    let start = Instant::now();
    let mut received = 0;
    let mut size = None;
    let mut last_advance = start;
    loop {
        progress(received, size);
        let left = |limit: Option<Duration>, since: Instant| {
            limit.map_or(Duration::MAX, |limit| limit.saturating_sub(since.elapsed()))
        };
        let pause = left(settings.timeout, last_advance);
        let whole = left(settings.longest_time, start);
        let wait = pause.min(whole);
        let piece =
            if wait.is_zero() { Err(RecvTimeoutError::Timeout) } else { pieces.recv_timeout(wait) };
        match piece {
            Ok(Piece::Size(told)) => size = Some(told),
            Ok(Piece::Bytes(bytes)) => {
                out.write_all(&bytes).map_err(Failure::Write)?;
                if received % LEAST_BYTES + bytes.len() as u64 >= LEAST_BYTES {
                    last_advance = Instant::now();
                }
                received += bytes.len() as u64;
            }
            Ok(Piece::End(result)) => return result,
            Err(_) if whole < pause => {
                return Err(Failure::TooSlow(settings.longest_time.unwrap_or_default()));
            }
            Err(_) => return Err(Failure::Silent(settings.timeout.unwrap_or_default())),
        }
        if let Some(limit) = settings.largest_size
            && size.unwrap_or(0).max(received) > limit
        {
            return Err(Failure::TooLarge(limit));
        }
    }
}

fn receive(
    agent: &Agent,
    settings: &Settings,
    url: &str,
    send: &SyncSender<Piece>,
) -> Result<(), Failure> {
    let (size, mut body) = open(agent, settings, url)?;
    let mut piece = size.map(Piece::Size);
    while piece.is_none_or(|piece| send.send(piece).is_ok()) {
        let mut bytes = vec![0; PIECE_SIZE];
        match body.read(&mut bytes).map_err(Failure::Broken)? {
            0 => break,
            length => bytes.truncate(length),
        }
        piece = Some(Piece::Bytes(bytes));
    }
    Ok(())
}

/// The size of what is at `url`, if it is told, and the contents.
fn open(
    agent: &Agent,
    settings: &Settings,
    url: &str,
) -> Result<(Option<u64>, Box<dyn Read>), Failure> {
    if let Some(path) = url.strip_prefix("file://") {
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let file = File::open(&*path).map_err(|_| Failure::NotFound)?;
        return Ok((file.metadata().ok().map(|about| about.len()), Box::new(file)));
    }
    let headers = settings.headers.iter();
    let request =
        headers.fold(agent.get(url), |request, (name, value)| request.header(name, value));
    match request.call() {
        Ok(response) => {
            let body = response.into_body();
            Ok((body.content_length(), Box::new(body.into_reader())))
        }
        Err(ureq::Error::StatusCode(404)) => Err(Failure::NotFound),
        Err(ureq::Error::StatusCode(status)) => Err(Failure::Status(status)),
        Err(ureq::Error::Io(error)) => Err(Failure::Unreachable(error.to_string())),
        Err(error) => Err(Failure::Unreachable(error.to_string())),
    }
}
