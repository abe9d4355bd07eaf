//! The node as a systemd user unit.

use std::path::{Path, PathBuf};

use mesh_core::problem::{Code, Problem};

use super::manager::{Launch, Manager, run};
use crate::Result;
use crate::client::{LOG_VARIABLE, variable};

const UNIT: &str = "meshctl.service";
const TEMPLATE: &str = include_str!("meshctl.service");
const TEMPLATE_PROGRAM: &str = r#"ExecStart="%h/.cargo/bin/meshctl""#;

pub struct Systemd;

impl Manager for Systemd {
    fn file(&self, user_home: &Path) -> PathBuf {
        variable("XDG_CONFIG_HOME").map_or(user_home.join(".config"), PathBuf::from).join("systemd/user").join(UNIT)
    }

    fn definition(&self, launch: &Launch) -> String {
        let home = self.home_setting(&launch.home);
        let path = environment("PATH", &launch.path);
        let log = launch.log.as_ref().map(|log| environment(LOG_VARIABLE, log)).unwrap_or_default();
        TEMPLATE.replace(TEMPLATE_PROGRAM, &format!("{home}{path}{log}ExecStart={}", quoted(&launch.program)))
    }

    fn home_setting(&self, home: &str) -> String {
        environment("MESH_HOME", home)
    }

    fn enable(&self) -> Result<()> {
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", UNIT])?;
        // Not every user may; `reboot_risk` then says what an administrator must do.
        if let Err(problem) = run("loginctl", &["--no-ask-password", "enable-linger"]) {
            tracing::debug!(%problem, "lingering was not enabled");
        }
        Ok(())
    }

    fn start(&self, _file: &Path) -> Result<()> {
        systemctl(&["restart", UNIT])
    }

    fn disable(&self) -> Result<()> {
        systemctl(&["disable", "--now", UNIT])
    }

    fn reboot_risk(&self) -> Option<Problem> {
        if systemctl(&["is-enabled", UNIT]).is_err() {
            return Some(Problem::of(Code::NotEnabled, "its service is not enabled", "run `meshctl service install`"));
        }
        let user = mesh_os::user_id().to_string();
        let lingers = run("loginctl", &["show-user", &user, "--property=Linger", "--value"]);
        (!lingers.is_ok_and(|answer| answer == "yes")).then(|| {
            let hint = format!("run `sudo loginctl enable-linger {user}`");
            Problem::of(Code::NoLinger, "its service runs only while you are logged in", hint)
        })
    }

    fn starts(&self) -> &'static str {
        "at boot"
    }
}

fn systemctl(words: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], words].concat()).map(drop)
}

fn environment(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_one_word_and_expand_nothing() {
        let launch = Launch {
            program: "/my bin/meshctl".into(),
            home: "/100%/\"a\"\\\n".into(),
            path: "/bin".into(),
            log: None,
        };
        let expected = r#"
Environment="MESH_HOME=/100%%/\"a\"\\\n"
Environment="PATH=/bin"
ExecStart="/my bin/meshctl" up --foreground
"#;
        assert!(Systemd.definition(&launch).contains(expected));
    }
}
