//! Having the system start the node, so that it is back after a crash or a reboot.

mod launchd;
mod manager;
mod systemd;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mesh_core::problem::{Code, Problem};
use mesh_proto::StatusReply;

use self::manager::{Launch, Manager};
use crate::client::{LOG_VARIABLE, variable};
use crate::{Client, Result, connection};

const MANAGER: &dyn Manager = if mesh_os::HAS_LAUNCHD { &launchd::Launchd } else { &systemd::Systemd };

/// The file that tells the service manager how to run this user's node.
pub struct Service {
    pub file: PathBuf,
    pub definition: String,
    /// The part of `definition` that names the node's folder.
    home_setting: String,
}

pub struct Installed {
    pub file: PathBuf,
    /// When the node starts, such as `at boot`, or why it would not be back after a reboot.
    pub starts: Result<&'static str>,
    pub status: StatusReply,
}

impl Service {
    /// The definition that is installed, if one is. A user has one service, so that of another folder is an error.
    fn installed(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.file) {
            Ok(found) if found.contains(&self.home_setting) || !found.contains("MESH_HOME") => Ok(Some(found)),
            Ok(_) => {
                let message = format!("{} runs the node of another folder", self.file.display());
                let hint = "set MESH_HOME as that file does, and run `meshctl service remove`";
                Err(Problem::of(Code::OtherService, message, hint))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.unusable(&error)),
        }
    }

    fn store(&self, definition: Option<&str>) -> Result<()> {
        let folder = self.file.parent().unwrap_or(Path::new("/"));
        let stored = match definition {
            Some(definition) => fs::create_dir_all(folder).and_then(|()| fs::write(&self.file, definition)),
            None => fs::remove_file(&self.file),
        };
        stored.map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, error: &io::Error) -> Problem {
        Problem::of(Code::Unwritable, format!("cannot change {}: {error}", self.file.display()), "check who owns it")
    }
}

impl Client {
    pub fn service(&self) -> Result<Service> {
        let unknown = |what, hint| Problem::of(Code::NoService, format!("a service needs {what}"), hint);
        let user_home = variable("HOME").ok_or_else(|| unknown("a home folder", "set HOME"))?;
        let text = |path: Option<&Path>| {
            let text = path.and_then(Path::to_str).map(str::to_owned);
            text.ok_or_else(|| unknown("paths in UTF-8", "move meshctl or MESH_HOME to such a path"))
        };
        let launch = Launch {
            program: text(crate::program::path().ok().as_deref())?,
            home: text(Some(self.home()?.path()))?,
            path: variable("PATH").unwrap_or_default(),
            log: variable(LOG_VARIABLE),
        };
        Ok(Service {
            file: MANAGER.file(Path::new(&user_home)),
            definition: MANAGER.definition(&launch),
            home_setting: MANAGER.home_setting(&launch.home),
        })
    }

    /// Replaces a running node with the service's. If the manager will not have the service, nothing is changed.
    pub fn install_service(&self) -> Result<Installed> {
        let service = self.service()?;
        let earlier = service.installed()?;
        self.keep_if_different(&service, earlier.as_deref())?;
        service.store(Some(&service.definition))?;
        if let Err(mut problem) = MANAGER.enable() {
            if let Err(not_restored) = service.store(earlier.as_deref()) {
                problem.message += &format!("; the new file stays, as meshctl {not_restored}");
            }
            return Err(problem);
        }

        // While this is held, no other command starts a node in the service's place.
        let home = self.home()?;
        home.create()?;
        let starting = home.start_lock().and_then(|lock| lock.lock().map(|()| lock));
        let _starting = starting.map_err(|error| home.unusable(&error))?;
        self.down()?;
        MANAGER.start(&service.file)?;
        self.stub.replace(Some(self.runtime.block_on(connection::await_start(&home))?));
        let starts = MANAGER.reboot_risk().map_or(Ok(MANAGER.starts()), Err);
        Ok(Installed { file: service.file, starts, status: self.node_status()? })
    }

    /// The file of this node's service, if one is installed.
    pub fn installed_service(&self) -> Result<Option<PathBuf>> {
        let service = self.service()?;
        Ok(service.installed()?.map(|_| service.file))
    }

    /// Returns the file that it removed, if there was one. The node's folder stays.
    pub fn remove_service(&self) -> Result<Option<PathBuf>> {
        let service = self.service()?;
        let Some(installed) = service.installed()? else { return Ok(None) };
        self.keep_if_different(&service, Some(&installed))?;
        MANAGER.disable()?;
        service.store(None).map(|()| Some(service.file))
    }

    /// Copies the installed definition if it differs from the one that meshctl would write, and returns the copy.
    ///
    /// Installing and removing make the same copy. Call this before either, to tell the user where it is.
    pub fn keep_edited_service(&self) -> Result<Option<PathBuf>> {
        let service = self.service()?;
        self.keep_if_different(&service, service.installed()?.as_deref())
    }

    /// A definition that meshctl would not write again may hold the user's own settings.
    fn keep_if_different(&self, service: &Service, installed: Option<&str>) -> Result<Option<PathBuf>> {
        let edited = installed.filter(|installed| *installed != service.definition);
        edited.map(|edited| self.keep_copy(&service.file, edited)).transpose()
    }

    /// For an anchor, on which the other machines depend: why it would not be back after a reboot.
    pub(crate) fn reboot_risk(&self, status: &StatusReply) -> Option<Problem> {
        if status.restarted_by_host || !status.nodes.iter().any(|node| node.this && node.anchor) {
            return None;
        }
        let risk = match self.service().and_then(|service| service.installed()) {
            Ok(Some(_)) => MANAGER.reboot_risk()?,
            _ => Problem::of(Code::NoService, "no service starts it", "run `meshctl service install`"),
        };
        Some(Problem { message: format!("this anchor would not survive a reboot, as {}", risk.message), ..risk })
    }
}
