//! What a broker that misbehaves, an input that is too large, or a cluster that is down may cost.

mod broker;
mod deleted_topics;
#[cfg(target_os = "linux")]
mod leaks;
mod lies;
#[cfg(target_os = "linux")]
mod memory;
mod outage;

use std::fmt::Debug;
use std::time::Duration;

use ottla::ErrorKind;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TOPIC: &str = "orders";
const SECOND: Duration = Duration::from_secs(1);
const MIB: usize = 1 << 20;

/// Fails the test if `work` outlasts every default deadline.
async fn soon<T>(work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(300 * SECOND, work).await.expect("it hangs")
}

#[track_caller]
fn assert_fails<T: Debug>(result: ottla::Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.expect_err(cause);
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?} is not {kind:?}: {cause}");
}

/// For what is limited or counted by process. Unless this process runs the calling test alone, this runs
/// it in one that does, and fails if it fails.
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
    let (out, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains(" 1 passed"), "{}\n{out}\n{errors}", output.status);
    eprint!("{errors}");
    false
}
