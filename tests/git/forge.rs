//! A stand-in for GitHub's API, for the real `gh`. It listens on a socket file, so no request can leave the machine.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "made-up";

#[derive(Default)]
pub struct State {
    /// Where the branches are.
    pub repository: PathBuf,
    /// Each has the fields that it was opened with, and those that a test has set.
    pub pulls: Vec<Value>,
    /// By the end of their path, such as `reviews` or `SHA/check-runs`.
    pub lists: BTreeMap<String, Vec<Value>>,
    /// Answers to give in place of the next REST requests: a status and its headers.
    pub faults: VecDeque<(u16, String)>,
    /// The next pull request is opened, and its answer is lost.
    pub loses_answer: bool,
    pub polls: usize,
}

pub struct Forge(Arc<Mutex<State>>);

struct Request {
    method: String,
    path: String,
    query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    body: Value,
}

impl Forge {
    /// Makes `machine`'s origin look like `octo/shop` on GitHub, reached over SSH.
    pub fn serve(world: &World, machine: &mut Machine) -> Option<Self> {
        needs(world, &["gh"])?;
        let socket = world.path("forge.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let state = Arc::new(Mutex::new(State { repository: world.path("origin.git"), ..State::default() }));
        let shared = state.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| answer(stream.unwrap(), &shared)));

        machine.write("../.config/gh/config.yml", format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display()));
        machine.environment.push(("GH_TOKEN".into(), TOKEN.into()));
        machine.write("../ssh", format!("for last; do :; done; cd {}; exec sh -c \"$last\"", world.path("").display()));
        world.sh("mkdir octo && ln -s ../origin.git octo/shop.git").ok();
        machine.git(r#"config core.sshCommand "sh $HOME/ssh"; git config ssh.variant simple"#);
        machine.git("remote set-url origin git@github.com:octo/shop.git");
        Some(Self(state))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Returns once a pull request has been looked at in full, from now on.
    pub fn is_polled(&self) {
        let before = self.state().polls;
        until(|| self.state().polls >= before + 2);
    }
}

fn answer(mut stream: UnixStream, state: &Mutex<State>) {
    let Some(request) = read(&stream) else { return };
    let (status, headers, body) = state.lock().unwrap().route(&request);
    let body = body.to_string();
    let head = format!("HTTP/1.1 {status} Status\r\nContent-Type: application/json\r\nConnection: close\r\n{headers}");
    drop(write!(stream, "{head}Content-Length: {}\r\n\r\n{body}", body.len()));
}

fn read(stream: &UnixStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (method, rest) = head.first()?.split_once(' ')?;
    let target = rest.split(' ').next()?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let decode = |text: &str| text.replace("%3A", ":").replace("%2F", "/");
    let query =
        query.split('&').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), decode(value)));
    let headers: BTreeMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();

    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request { method: method.into(), path: path.into(), query: query.collect(), headers, body })
}

type Response = (u16, String, Value);

fn error(status: u16, message: &str) -> Response {
    (status, String::new(), json!({ "message": message }))
}

impl State {
    fn route(&mut self, request: &Request) -> Response {
        if request.headers.get("authorization") != Some(&format!("token {TOKEN}")) {
            return error(401, "Bad credentials");
        }
        if request.path == "/graphql" {
            let variables = &request.body["variables"];
            let name = format!("{}/{}", text(&variables["owner"]), text(&variables["name"]));
            let repository = json!({ "nameWithOwner": name, "url": format!("https://github.com/{name}") });
            return (200, String::new(), json!({ "data": { "repository": repository } }));
        }
        if let Some((status, headers)) = self.faults.pop_front() {
            let message =
                if headers.contains("X-Secondary") { "You have exceeded a secondary rate limit" } else { "no" };
            return (status, headers, json!({ "message": message }));
        }

        let Some(path) = request.path.strip_prefix("/repos/octo/shop/") else { return error(404, "Not Found") };
        let found = match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("POST", ["pulls"]) => return self.open(&request.body),
            ("GET", ["pulls"]) => json!(self.find(&request.query["head"], &request.query["base"])),
            ("GET", ["pulls", number]) => {
                self.polls += 1;
                self.shown(&self.pulls[number.parse::<usize>().unwrap() - 1])
            }
            ("GET", ["pulls", _, kind]) => self.page(kind, request),
            ("GET", ["commits", sha, "check-runs"]) => {
                json!({ "check_runs": self.page(&format!("{sha}/check-runs"), request) })
            }
            ("GET", ["commits", sha, "status"]) => json!({ "statuses": self.page(&format!("{sha}/status"), request) }),
            _ => return error(404, "Not Found"),
        };
        (200, String::new(), found)
    }

    fn find(&self, head: &str, base: &str) -> Vec<Value> {
        let fits = |pull: &&Value| pull["state"] == "open" && pull["head"] == head && pull["base"] == base;
        self.pulls.iter().filter(fits).map(|pull| self.shown(pull)).collect()
    }

    fn open(&mut self, fields: &Value) -> Response {
        if !self.find(&text(&fields["head"]), &text(&fields["base"])).is_empty() {
            let errors = json!([{ "message": "A pull request already exists" }]);
            return (422, String::new(), json!({ "message": "Validation Failed", "errors": errors }));
        }
        let mut pull = fields.clone();
        (pull["state"], pull["number"]) = (json!("open"), json!(self.pulls.len() + 1));
        self.pulls.push(pull.clone());
        if std::mem::take(&mut self.loses_answer) {
            error(502, "Bad Gateway")
        } else {
            (201, String::new(), self.shown(&pull))
        }
    }

    /// Its head is where its branch is, unless a test has set `sha`.
    fn shown(&self, pull: &Value) -> Value {
        let branch = text(&pull["head"]).split_once(':').unwrap().1.to_owned();
        let tip =
            || std::fs::read_to_string(self.repository.join("refs/heads").join(branch)).unwrap().trim().to_owned();
        let mut shown = pull.clone();
        shown["head"] = json!({ "sha": pull["sha"].as_str().map_or_else(tip, str::to_owned) });
        shown["html_url"] = json!(format!("https://github.com/octo/shop/pull/{}", pull["number"]));
        shown
    }

    fn page(&self, name: &str, request: &Request) -> Value {
        let number = |key, default| request.query.get(key).map_or(default, |value| value.parse::<usize>().unwrap());
        let size = number("per_page", 30).min(100);
        self.lists.get(name).into_iter().flatten().skip((number("page", 1) - 1) * size).take(size).cloned().collect()
    }
}
