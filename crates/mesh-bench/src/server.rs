//! Processes in a scratch folder, and what they cost.

use std::ffi::OsStr;
use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Result;

pub struct Sandbox {
    folder: TempDir,
    pub meshctl: PathBuf,
}

impl Sandbox {
    /// With a repository in `work`.
    pub fn new(meshctl: &Path) -> Result<Self> {
        let sandbox = Self { folder: tempfile::tempdir()?, meshctl: meshctl.to_owned() };
        sandbox.sh("git init -q work && git -C work -c user.name=b -c user.email=b@example.invalid commit -q --allow-empty -m start")?;
        Ok(sandbox)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
        command.env_clear().env("PATH", path).env("HOME", self.path("")).current_dir(self.path(""));
        // Nothing listens there, so no node delays this machine's sleep.
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", self.path("bus").display()));
        command
    }

    pub fn sh(&self, line: &str) -> Result<String> {
        output(self.command("sh").args(["-ec", line]))
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let ran = command.output()?;
    match ran.status.success() {
        true => Ok(String::from_utf8(ran.stdout)?),
        false => Err(format!(
            "{command:?}: {}{}",
            String::from_utf8_lossy(&ran.stdout),
            String::from_utf8_lossy(&ran.stderr)
        )
        .into()),
    }
}

/// Below the range from which the system gives outgoing connections theirs.
pub fn free_port() -> Result<u16> {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(21_000);
    let is_free =
        |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok() && UdpSocket::bind(("127.0.0.1", *port)).is_ok();
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, std::sync::atomic::Ordering::SeqCst));
    Ok(ports.take(1_000).find(is_free).ok_or("no port is free")?)
}

/// Tries until it succeeds, for five minutes at most.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < Duration::from_secs(300) => {
                tokio::time::sleep(Duration::from_millis(50) + began.elapsed() / 10).await
            }
            done => return done,
        }
    }
}

/// Killed when dropped.
pub struct Server {
    command: Command,
    child: Child,
}

impl Server {
    pub fn start(mut command: Command) -> Result<Self> {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self { child: child.map_err(|error| format!("{:?}: {error}", command.get_program()))?, command })
    }

    pub fn kill(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("process {} was not stopped: {error}", self.child.id());
        }
    }

    pub fn restart(&mut self) -> Result {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    pub fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }

    pub fn has_exited(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub fn signal(&self, name: &str) -> Result {
        output(Command::new("kill").args(["-s", name, &self.child.id().to_string()])).map(drop)
    }

    pub fn resident_mb(&self) -> Result<f64> {
        self.memory_mb("VmRSS:")
    }

    pub fn peak_mb(&self) -> Result<f64> {
        self.memory_mb("VmHWM:")
    }

    fn memory_mb(&self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status.split(field).nth(1).and_then(|rest| rest.split_whitespace().next());
        Ok(kib.ok_or(field)?.parse::<f64>()? * 1.024 / 1_000.0)
    }

    /// Of its own threads, and of the children that it has waited for.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        let ticks = stat.rsplit_once(") ").ok_or("no stat")?.1.split(' ').skip(11).take(4).map(str::parse::<f64>);
        Ok(ticks.sum::<std::result::Result<f64, _>>()? / 100.0)
    }

    /// Finer than ticks, but only of the threads that still run.
    pub fn running_seconds(&self) -> Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten();
        let nanoseconds = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
        };
        Ok(threads.filter_map(nanoseconds).sum::<f64>() / 1e9)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
