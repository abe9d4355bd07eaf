//! Delivering a message to a URL. Others' text goes only into the body, and no error quotes the URL.

use std::io;
use std::time::Duration;

use mesh_core::notification::{Format, Kind, Message, for_slack};
use mesh_core::text::rough;
use serde_json::json;
use tokio::sync::oneshot;
use tracing::debug;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error};

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub(super) async fn post(url: String, format: Format, message: Message) -> Result<(), String> {
    // The runtime would wait for one of its own blocking threads before the node could exit.
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || sender.send(post_blocking(&url, format, &message)));
    thread.map_err(|error| format!("no thread could be started: {error}"))?;
    result.await.unwrap_or_else(|_| Err("the request was cut short".into()))
}

fn post_blocking(url: &str, format: Format, message: &Message) -> Result<(), String> {
    let request = agent(url.starts_with("https:")).post(url);
    let response = match format {
        Format::Json => request.content_type("application/json").send(plain_json(message)),
        Format::Slack => request.content_type("application/json").send(slack_json(message)),
        Format::Ntfy => request
            .content_type("text/plain; charset=utf-8")
            .header("Title", message.kind.title())
            .header("Tags", message.kind.as_str())
            .header("Priority", if message.kind == Kind::QueueDone { "low" } else { "default" })
            .send(&message.text),
    };

    match response.map_err(|error| cause(&error))?.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => Err(format!("it answered {status}, and redirects are not followed")),
        status => Err(format!("it answered {status}")),
    }
}

fn plain_json(message: &Message) -> String {
    let Message { kind, repository, tasks, text } = message;
    let mut body = json!({ "kind": kind.as_str(), "text": text, "repository": repository, "task": message.task() });
    if tasks.len() > 1 {
        body["tasks"] = json!(tasks);
    }
    body.to_string()
}

fn slack_json(message: &Message) -> String {
    let text = for_slack(&message.text);
    json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false }).to_string()
}

/// Messages are rare, so each gets its own, and an idle node keeps no connection or certificate in memory.
fn agent(needs_roots: bool) -> Agent {
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(mesh_net::crypto_provider())
        .root_certs(RootCerts::from(if needs_roots { system_roots() } else { Vec::new() }));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIME_LIMIT))
        // A redirect turns the POST into a GET, whose success would pass for a delivery.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("meshctl/", env!("CARGO_PKG_VERSION")));
    config.build().new_agent()
}

fn system_roots() -> Vec<Certificate<'static>> {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        debug!(%error, "some of the system's root certificates were not read");
    }
    found.certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect()
}

/// The libraries' own texts can hold the URL or its host.
fn cause(error: &Error) -> String {
    match error {
        Error::Timeout(_) => format!("it did not answer within {}", rough(TIME_LIMIT)),
        Error::HostNotFound => "its host was not found".into(),
        Error::Rustls(error) => tls_cause(error),
        Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(error) => tls_cause(error),
            None => io_cause(error),
        },
        Error::ConnectProxyFailed(_) | Error::InvalidProxyUrl => "the proxy did not connect to it".into(),
        Error::Protocol(_) | Error::LargeResponseHeader(..) => "its answer was not HTTP".into(),
        _ => "no connection could be made".into(),
    }
}

fn io_cause(error: &io::Error) -> String {
    // A failed look-up of a name has a kind that says nothing, and no code.
    match error.raw_os_error() {
        Some(code) => format!("the connection failed: {}", io::Error::from_raw_os_error(code)),
        None => format!("its host was not found, or the connection failed ({})", error.kind()),
    }
}

fn tls_cause(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(_) => {
            "its certificate is not one that this system trusts for that host".into()
        }
        _ => "the TLS handshake failed".into(),
    }
}
