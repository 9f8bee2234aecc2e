//! The time and memory that a misbehaving broker, an oversized input or a cluster outage may cost.

mod broker;
mod deleted_topics;
#[cfg(target_os = "linux")]
mod leaks;
#[cfg(target_os = "linux")]
mod memory;
mod outage;
mod protocol_violations;

use std::fmt::Debug;
use std::time::Duration;

use ottla::ErrorKind;

type TestResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TOPIC: &str = "orders";
const SECOND: Duration = Duration::from_secs(1);
const MIB: usize = 1 << 20;

/// Fails the test if `work` outlasts every default deadline.
async fn with_deadline<T>(work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(300 * SECOND, work).await.expect("it hangs")
}

#[track_caller]
fn assert_fails<T: Debug>(result: ottla::Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.expect_err(cause);
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?} is not {kind:?}: {cause}");
}

/// For tests of a limit or a count that applies to a whole process. Returns true if this process runs only
/// the calling test. Otherwise it runs that test in a child process, fails if it fails, and returns false.
#[cfg(target_os = "linux")]
fn is_isolated() -> bool {
    const IS_CHILD: &str = "OTTLA_ISOLATED";
    if std::env::var_os(IS_CHILD).is_some() {
        return true;
    }
    // The harness names each thread after its test.
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", &test, "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
    let out = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && out.contains(" 1 passed"), "{}\n{out}\n{errors}", output.status);
    eprint!("{errors}");
    false
}
