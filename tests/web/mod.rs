//! The board for people: the web page, its server, and the terminal.

mod browser;
mod cases;
mod http;
mod night;
mod page;
mod server;
mod terminal;

use crate::support::*;

/// A running `meshctl ui`.
struct Ui {
    process: Background,
    url: String,
    port: u16,
    token: String,
}

impl Ui {
    fn start(call: Call) -> Self {
        let process = call.arg("--json").spawn().until_it_says("\n");
        let url = text(&serde_json::from_str::<serde_json::Value>(&process.output()).unwrap()["url"]);
        let (port, token) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        Self { process, port: port.parse().unwrap(), token: token.trim_end_matches('/').into(), url }
    }
}
