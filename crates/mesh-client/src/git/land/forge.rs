//! GitHub's REST API, through the user's own `gh`, which has their host and their login.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use mesh_core::problem::{Code, Problem};
use mesh_core::text::{clip, rough};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tonic::transport::Uri;

use super::Say;
use crate::interruptions::Interruptions;
use crate::{Client, Result};

const CALL_LIMIT: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 32 << 20;
const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 30;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// GitHub asks for this when it names no time.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Forge<'a> {
    client: &'a Client,
    say: Say<'a>,
    interruptions: RefCell<Interruptions>,
    /// Until when an outage or a rate limit is waited out.
    retries_until: Cell<Instant>,
}

#[derive(Debug, Clone)]
pub(super) struct Repository {
    host: String,
    /// `OWNER/NAME`.
    name: String,
}

impl Repository {
    pub fn owner(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }
}

struct Output {
    stdout: String,
    stderr: String,
}

struct Response {
    status: u16,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    body: String,
}

impl<'a> Forge<'a> {
    pub fn new(client: &'a Client, interruptions: Interruptions, say: Say<'a>) -> Self {
        Self { client, say, interruptions: interruptions.into(), retries_until: Instant::now().into() }
    }

    pub fn retry_until(&self, deadline: Instant) {
        self.retries_until.set(deadline);
    }

    /// The repository at `url`, or with none the one that `gh` takes this clone for.
    pub fn repository(&self, url: Option<&str>) -> Result<Repository> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Viewed {
            name_with_owner: String,
            url: String,
        }
        let words = ["repo", "view", "--json", "nameWithOwner,url", "--"].into_iter().chain(url);
        let output = self.gh(&words.map(str::to_owned).collect::<Vec<_>>())?;
        let found = serde_json::from_str(&output.stdout).ok().and_then(|Viewed { name_with_owner, url }| {
            Some(Repository { host: url.parse::<Uri>().ok()?.host()?.to_owned(), name: name_with_owner })
        });
        found.ok_or_else(|| failed(format!("gh cannot find the repository: {}", clip(output.stderr.trim(), 600))))
    }

    /// `path` follows `repos/OWNER/NAME/`. For a GET, the `fields` are the query.
    pub fn request<T: DeserializeOwned>(
        &self,
        repository: &Repository,
        method: &str,
        path: &str,
        fields: &[(&str, &str)],
    ) -> Result<T> {
        let path = format!("repos/{}/{path}", repository.name);
        let fixed = ["api", "--include", "--hostname", &repository.host, "--method", method, &path];
        let mut words = Vec::from(fixed.map(str::to_owned));
        words.extend(fields.iter().map(|(name, value)| format!("--raw-field={name}={value}")));

        let mut backoff = Duration::from_secs(1);
        loop {
            let output = self.gh(&words)?;
            let response = Response::parse(&output.stdout);
            let cause =
                response.as_ref().map_or_else(|| clip(output.stderr.trim(), 600).into_owned(), Response::complaint);
            let pause = match response {
                Some(response) if response.status < 300 => {
                    let unreadable =
                        |error| failed(format!("the answer to {method} {path} is not understood: {error}"));
                    return serde_json::from_str(&response.body).map_err(unreadable);
                }
                Some(response) if response.status < 500 => response.rate_limit(),
                _ => Some(backoff),
            };

            let Some(pause) = pause else { return Err(failed(format!("{method} {path} failed: {cause}"))) };
            if pause > self.retries_until.get().saturating_duration_since(Instant::now()) {
                let hint = format!("try again in {}; a pull request that is open already is found", rough(pause));
                return Err(Problem::of(Code::ForgeUnavailable, format!("{method} {path} failed: {cause}"), hint));
            }
            (self.say)(format!("waiting: {} for the forge: {cause}", rough(pause)));
            self.sleep(pause)?;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }

    /// Every page of a list. `items_of` finds the list in one page.
    pub fn list<P: DeserializeOwned, T>(
        &self,
        repository: &Repository,
        path: &str,
        items_of: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let fields = [("per_page", &*PAGE_SIZE.to_string()), ("page", &*page.to_string())];
            let items = items_of(self.request(repository, "GET", path, &fields)?);
            let is_last = items.len() < PAGE_SIZE;
            all.extend(items);
            if is_last {
                return Ok(all);
            }
        }
        (self.say)(format!("incomplete: only the first {} of {path} were read", all.len()));
        Ok(all)
    }

    pub fn sleep(&self, span: Duration) -> Result<()> {
        self.unless_interrupted(async { tokio::time::sleep(span).await })
    }

    fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut interruptions = self.interruptions.borrow_mut();
        let hint = "land again; a pull request that is open already is found and updated";
        self.client.runtime.block_on(async {
            tokio::select! {
                biased;
                () = interruptions.wait() => Err(Problem::of(Code::Interrupted, "the landing was interrupted", hint)),
                done = work => Ok(done),
            }
        })
    }

    fn gh(&self, words: &[String]) -> Result<Output> {
        let mut command = tokio::process::Command::new("gh");
        command.args(words).current_dir(self.client.repo()?.root()).kill_on_drop(true);
        command.envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("CLICOLOR_FORCE", "0")]);
        command.env_remove("GH_FORCE_TTY").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let run = async {
            let mut child = command.spawn()?;
            let (stdout, stderr) = tokio::try_join!(read_all(child.stdout.take()), read_all(child.stderr.take()))?;
            child.wait().await?;
            Ok::<_, io::Error>(Output { stdout, stderr })
        };
        match self.unless_interrupted(async { tokio::time::timeout(CALL_LIMIT, run).await })? {
            Ok(Ok(output)) => Ok(output),
            Err(_elapsed) => Ok(Output { stdout: String::new(), stderr: "gh did not answer in time".to_owned() }),
            Ok(Err(error)) => {
                let hint = "install the GitHub CLI, put it on PATH, and run `gh auth login`";
                Err(Problem::of(Code::NoGh, format!("gh could not be started: {error}"), hint))
            }
        }
    }
}

impl Response {
    /// From what `gh api --include` prints. `None` if the forge did not answer.
    fn parse(printed: &str) -> Option<Self> {
        let (head, body) = printed.split_once("\r\n\r\n")?;
        let mut lines = head.lines();
        let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
        let headers = lines.filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned())).collect();
        Some(Self { status, headers, body: body.to_owned() })
    }

    /// How long to wait, if this is a rate limit.
    fn rate_limit(&self) -> Option<Duration> {
        let number = |name: &str| self.headers.get(name)?.parse::<u64>().ok();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let seconds = number("retry-after").or(reset.map(|reset| reset.saturating_sub(now)));
        match (self.status, seconds) {
            (403 | 429, Some(seconds)) => Some(Duration::from_secs(seconds.max(1))),
            (429, None) => Some(RATE_LIMIT_PAUSE),
            // GitHub tells a secondary limit from a refusal by nothing but its words.
            (403, None) if self.body.contains("rate limit") => Some(RATE_LIMIT_PAUSE),
            _ => None,
        }
    }

    fn complaint(&self) -> String {
        let body: serde_json::Value = serde_json::from_str(&self.body).unwrap_or_default();
        let details = body["errors"].as_array().into_iter().flatten().map(|error| &error["message"]);
        let words: Vec<_> = [&body["message"]].into_iter().chain(details).filter_map(|text| text.as_str()).collect();
        format!("HTTP {} {}", self.status, clip(&words.join(": "), 600)).trim_end().to_owned()
    }
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MOST_BYTES).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn failed(message: String) -> Problem {
    let hint = "see `gh auth status`, and name the repository with GH_REPO if gh cannot tell it; then land again";
    Problem::of(Code::ForgeFailed, message, hint)
}
