//! Notices of sleep from IOKit. It waits up to 30 s for each to be acknowledged.
#![allow(unsafe_code, reason = "IOKit has only a C interface")]

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{io, ptr, thread};

use async_trait::async_trait;
use objc2_core_foundation::{CFRunLoop, kCFRunLoopDefaultMode};
use objc2_io_kit::{
    IOAllowPowerChange, IONotificationPort, IORegisterForSystemPower, io_service_t, kIOMessageCanSystemSleep,
    kIOMessageSystemHasPoweredOn, kIOMessageSystemWillSleep,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tracing::debug;

use super::{Power, SleepNotice, SleepNotices};

const QUEUED_NOTICES: usize = 16;

pub(crate) struct SystemPower;

/// What the callback shares with the node.
struct Registration {
    connection: AtomicU32,
    /// The id of the notice that the system waits on.
    unacknowledged: Mutex<Option<isize>>,
    notices: mpsc::Sender<SleepNotice>,
}

struct IoKit {
    registration: Arc<Registration>,
    notices: tokio::sync::Mutex<mpsc::Receiver<SleepNotice>>,
}

#[async_trait]
impl Power for SystemPower {
    async fn subscribe(&self) -> io::Result<Box<dyn SleepNotices>> {
        let (sender, notices) = mpsc::channel(QUEUED_NOTICES);
        let registration =
            Arc::new(Registration { connection: AtomicU32::new(0), unacknowledged: Mutex::default(), notices: sender });

        let (report, registered) = oneshot::channel();
        let for_callback = registration.clone();
        thread::Builder::new().name("sleep-notices".into()).spawn(move || {
            let result = register(for_callback);
            let is_registered = result.is_ok();
            // The node may be stopping, and then nobody needs the result.
            drop(report.send(result));
            if is_registered {
                CFRunLoop::run();
            }
        })?;

        registered.await.map_err(io::Error::other)??;
        Ok(Box::new(IoKit { registration, notices: notices.into() }))
    }
}

/// Has this thread's run loop call [`on_message`] for as long as the process lasts.
fn register(registration: Arc<Registration>) -> io::Result<()> {
    let context = Arc::into_raw(registration.clone()).cast_mut().cast();
    let mut port = ptr::null_mut();
    let mut notifier = 0;
    // SAFETY: `context` is never freed, and the other two pointers are to live locals.
    let connection = unsafe { IORegisterForSystemPower(context, &mut port, Some(on_message), &mut notifier) };
    if connection == 0 {
        return Err(io::Error::other("IOKit refused to give notice of sleep"));
    }
    registration.connection.store(connection, Ordering::SeqCst);

    // SAFETY: `port` was just made, and the mode is a constant of Core Foundation.
    let (source, mode) = unsafe { (IONotificationPort::run_loop_source(port), kCFRunLoopDefaultMode) };
    let (source, run_loop) = source.zip(CFRunLoop::current()).ok_or_else(|| io::Error::other("no run loop"))?;
    run_loop.add_source(Some(&source), mode);
    Ok(())
}

unsafe extern "C-unwind" fn on_message(context: *mut c_void, _: io_service_t, message: u32, id: *mut c_void) {
    // SAFETY: it is the pointer that `register` leaked.
    let registration = unsafe { &*context.cast::<Registration>() };
    let id = id as isize;
    if message == kIOMessageCanSystemSleep {
        registration.acknowledge(id);
    } else if message == kIOMessageSystemWillSleep {
        registration.allow_sleep();
        *registration.unacknowledged.lock() = Some(id);
        registration.pass_on(SleepNotice::Sleep);
    } else if message == kIOMessageSystemHasPoweredOn {
        registration.pass_on(SleepNotice::Wake);
    }
}

impl Registration {
    fn pass_on(&self, notice: SleepNotice) {
        if let Err(error) = self.notices.try_send(notice) {
            debug!(%error, ?notice, "a notice of sleep was dropped");
            self.allow_sleep();
        }
    }

    fn allow_sleep(&self) {
        let id = self.unacknowledged.lock().take();
        if let Some(id) = id {
            self.acknowledge(id);
        }
    }

    fn acknowledge(&self, id: isize) {
        let code = IOAllowPowerChange(self.connection.load(Ordering::SeqCst), id);
        if code != 0 {
            debug!(code, "IOKit did not take an acknowledgement");
        }
    }
}

#[async_trait]
impl SleepNotices for IoKit {
    async fn next(&self) -> Option<SleepNotice> {
        self.notices.lock().await.recv().await
    }

    fn allow_sleep(&self) {
        self.registration.allow_sleep();
    }

    /// IOKit waits before every sleep.
    async fn delay_next_sleep(&self) -> io::Result<()> {
        Ok(())
    }
}
