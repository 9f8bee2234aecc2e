//! A command in the background. It is killed on drop.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::Exited;
use crate::support::{TestResult, wait_for};

pub(crate) struct Running {
    process: Child,
    stdin: Option<ChildStdin>,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: ChildStderr,
}

impl Running {
    /// For any program.
    pub(crate) fn start(command: &mut Command, stdout: Stdio) -> TestResult<Self> {
        let started =
            command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut process = started.map_err(|error| format!("cannot run {command:?}: {error}"))?;
        let stdin = process.stdin.take();
        let stdout = process.stdout.take().map(BufReader::new);
        Ok(Self { stdin, stdout, stderr: process.stderr.take().expect("a pipe"), process })
    }

    pub(crate) async fn write(&mut self, input: impl AsRef<[u8]>) -> TestResult {
        Ok(wait_for("room in its input", self.stdin.as_mut().expect("a pipe").write_all(input.as_ref()))
            .await?)
    }

    /// The next line of standard output, without its newline.
    pub(crate) async fn line(&mut self) -> TestResult<String> {
        let mut line = String::new();
        if wait_for("a line", self.stdout.as_mut().expect("a pipe").read_line(&mut line)).await? == 0 {
            wait_for("its standard error", self.stderr.read_to_string(&mut line)).await?;
            return Err(format!("its output has ended: {line}").into());
        }
        Ok(line.trim_end_matches('\n').to_owned())
    }

    /// Reads standard error up to the end of `text`. That part is not in [`Exited`].
    pub(crate) async fn wait_for_note(&mut self, text: &str) -> TestResult {
        let mut said = Vec::new();
        while !said.ends_with(text.as_bytes()) {
            let byte = wait_for(text, self.stderr.read_u8()).await;
            said.push(byte.map_err(|_| format!("it never said {text:?}, but {}", said.escape_ascii()))?);
        }
        Ok(())
    }

    /// As `head` does when it has had enough.
    pub(crate) fn close_output(&mut self) {
        self.stdout = None;
    }

    pub(crate) fn signal(&self, signal: Signal) -> TestResult {
        let id = self.process.id().and_then(|id| Pid::from_raw(id as i32));
        Ok(kill_process(id.ok_or("it has ended")?, signal)?)
    }

    /// The most memory that it has held so far.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_memory_mib(&self) -> TestResult<u64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id().ok_or("it has ended")?))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("it has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<u64>()? >> 10)
    }

    /// Waits for its end without reading its output, and without closing its input.
    pub(crate) async fn wait(mut self) -> TestResult<Exited> {
        wait_for("its end", self.process.wait()).await?;
        self.finish_with(b"").await
    }

    /// Writes the rest of its input, and reads the rest of its output.
    pub(crate) async fn finish_with(self, input: &[u8]) -> TestResult<Exited> {
        let Self { mut process, stdin, stdout: mut out, stderr: mut err } = self;
        let (mut stdout, mut stderr) = (Vec::new(), String::new());
        // A command may rightly end before it has read everything.
        let feed = async { drop(stdin.expect("a pipe").write_all(input).await) };
        let read =
            async { if let Some(out) = &mut out { out.read_to_end(&mut stdout).await } else { Ok(0) } };
        let all = async { tokio::join!(feed, read, err.read_to_string(&mut stderr), process.wait()) };
        let ((), read, said, status) = wait_for("its end", all).await;
        read.and(said)?;
        Ok(Exited { code: status?.code(), stdout, stderr })
    }
}
