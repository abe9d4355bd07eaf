//! The node as a launchd agent.

use std::path::{Path, PathBuf};

use mesh_core::problem::{Code, Problem};

use super::manager::{Launch, Manager, run};
use crate::{LOG_VARIABLE, Result};

const LABEL: &str = "meshctl.node";
const TEMPLATE: &str = include_str!("meshctl.node.plist");
const TEMPLATE_PROGRAM: &str = "<string>/usr/local/bin/meshctl</string>";
const TEMPLATE_PATH: &str = "<string>/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin</string>";

pub struct Launchd;

impl Manager for Launchd {
    fn file(&self, user_home: &Path) -> PathBuf {
        user_home.join(format!("Library/LaunchAgents/{LABEL}.plist"))
    }

    fn definition(&self, launch: &Launch) -> String {
        let mut environment = string(&launch.path) + &self.home_setting(&launch.home);
        if let Some(log) = &launch.log {
            environment += &variable_entry(LOG_VARIABLE, log);
        }
        TEMPLATE.replace(TEMPLATE_PROGRAM, &string(&launch.program)).replace(TEMPLATE_PATH, &environment)
    }

    fn home_setting(&self, home: &str) -> String {
        variable_entry("MESH_HOME", home)
    }

    fn enable(&self) -> Result<()> {
        run("launchctl", &["enable", &service()]).map(drop)
    }

    fn start(&self, file: &Path) -> Result<()> {
        self.disable()?;
        run("launchctl", &["bootstrap", &domain(), &file.to_string_lossy()]).map(drop)
    }

    fn disable(&self) -> Result<()> {
        let is_loaded = run("launchctl", &["print", &service()]).is_ok();
        if is_loaded { run("launchctl", &["bootout", &service()]).map(drop) } else { Ok(()) }
    }

    fn reboot_risk(&self) -> Option<Problem> {
        let logs_in = run("defaults", &["read", "/Library/Preferences/com.apple.loginwindow", "autoLoginUser"]);
        (logs_in.ok() != crate::client::variable("USER")).then(|| {
            let hint = "turn on automatic login in System Settings";
            Problem::of(Code::NoLogin, "its service runs only while you are logged in", hint)
        })
    }

    fn starts(&self) -> &'static str {
        "at login"
    }
}

fn domain() -> String {
    format!("gui/{}", mesh_os::user_id())
}

fn service() -> String {
    format!("{}/{LABEL}", domain())
}

fn variable_entry(name: &str, value: &str) -> String {
    format!("\n    <key>{name}</key>\n    {}", string(value))
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_the_property_list() {
        let launch = Launch {
            program: "/R&D/meshctl".into(),
            home: "/<home>".into(),
            path: "/bin".into(),
            log: Some("debug".into()),
        };
        let plist = Launchd.definition(&launch).split_whitespace().collect::<String>();
        assert!(plist.contains("<array><string>/R&amp;D/meshctl</string><string>up</string>"));
        assert!(plist.contains("<string>/bin</string><key>MESH_HOME</key><string>/&lt;home&gt;</string>"));
        assert!(plist.contains("<key>MESH_LOG</key><string>debug</string></dict>"));
    }
}
