//! Child processes that log to a file and cannot outlive us.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid};
use parking_lot::Mutex;

use crate::wait::{PATIENCE, eventually_within};

/// Generous, since tests start several servers at once on small machines.
const STARTUP: Duration = Duration::from_secs(180);

/// A running program. Dropping it kills it.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

/// What a process has cost so far, according to the kernel.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory_bytes: u64,
}

impl Process {
    pub fn spawn(name: &str, mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        // In a group of its own, so that Ctrl-C reaches only us and we stop things in order.
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0);
        let child = spawn_tethered(command).with_context(|| format!("starting {name}"))?;
        Ok(Self {
            name: name.to_owned(),
            child: Mutex::new(child),
            log,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Standard output and error so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_tail(&self) -> String {
        let logs = self.logs();
        let lines: Vec<_> = logs.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// Fails, with the end of the log, if the process has exited.
    pub fn ensure_running(&self) -> Result<()> {
        match self.child.lock().try_wait()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, self.log_tail()),
            None => Ok(()),
        }
    }

    /// Retries `check`, but gives up at once if the process exits.
    pub async fn wait_until<T>(&self, what: &str, check: impl AsyncFn() -> Result<T>) -> Result<T> {
        let what = format!("{} {what}", self.name);
        eventually_within(STARTUP, &what, async || match self.ensure_running() {
            Ok(()) => check().await.map(Ok),
            Err(exit) => Ok(Err(exit)),
        })
        .await
        .with_context(|| format!("the log of {} ends:\n{}", self.name, self.log_tail()))?
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        // Once reaped, its id may be another process's.
        self.ensure_running()?;
        Ok(kill(Pid::from_raw(self.pid().try_into()?), signal)?)
    }

    pub async fn wait_exit(&self) -> Result<ExitStatus> {
        self.wait_exit_within(PATIENCE).await
    }

    pub async fn wait_exit_within(&self, limit: Duration) -> Result<ExitStatus> {
        let what = format!("{} exits", self.name);
        eventually_within(limit, &what, async || {
            self.child.lock().try_wait()?.context("it still runs")
        })
        .await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        self.wait_exit().await
    }

    /// `kill -9`.
    pub fn kill(&self) -> Result<()> {
        let mut child = self.child.lock();
        child.kill()?;
        child.wait()?;
        Ok(())
    }

    pub fn usage(&self) -> Result<Usage> {
        self.ensure_running()?;
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", self.pid()));
        let status = read("status")?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .context("no VmHWM")?;
        let peak_kib: u64 = peak.trim_end_matches("kB").trim().parse()?;

        // After the name come the state, ten more fields, and user and system time in 1/100 s.
        let stat = read("stat")?;
        let (_, fields) = stat.rsplit_once(')').context("no process name")?;
        let ticks = fields
            .split_whitespace()
            .skip(11)
            .take(2)
            .map(str::parse::<u64>)
            .sum::<Result<u64, _>>()?;
        Ok(Usage {
            cpu: Duration::from_millis(ticks * 10),
            peak_memory_bytes: peak_kib * 1024,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("could not kill {}: {error}", self.name);
        }
    }
}

/// Starts a child that the kernel kills when we die, however we die.
fn spawn_tethered(mut command: Command) -> Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    // The kernel watches the thread that forked, so that one has to last as long as the process.
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                reply.send(command.spawn()).ok();
            }
        });
        sender
    });

    let parent = getpid();
    let tether = move || {
        set_pdeathsig(Signal::SIGKILL)?;
        // We may have died between the fork and the line above.
        if getppid() == parent {
            Ok(())
        } else {
            Err(io::ErrorKind::Interrupted.into())
        }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    #[expect(unsafe_code)]
    unsafe {
        command.pre_exec(tether);
    }
    let (reply, child) = mpsc::channel();
    SPAWNER
        .send((command, reply))
        .ok()
        .context("the spawning thread is gone")?;
    Ok(child.recv()??)
}
