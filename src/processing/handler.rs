//! Calls the user's async code, and turns a panic or a timeout in it into a failure.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use futures_util::future::poll_immediate;
use tokio::time::timeout;

use super::Failure;
use crate::Message;

/// Every form of handler takes messages and what it writes to, and gives the latter back.
pub(super) type Handler<O> =
    Box<dyn Fn(&[Message], O) -> BoxFuture<'static, Result<O, Failure>> + Send + Sync>;

/// What a handler is given: one message, or a batch.
pub(super) trait HandlerInput: Send + 'static {
    const DEFAULT_MAX_MESSAGES: usize;

    fn of(messages: &[Message]) -> Self;
}

impl HandlerInput for Message {
    const DEFAULT_MAX_MESSAGES: usize = 1;

    fn of(messages: &[Message]) -> Self {
        messages[0].clone()
    }
}

impl HandlerInput for Vec<Message> {
    const DEFAULT_MAX_MESSAGES: usize = 1000;

    fn of(messages: &[Message]) -> Self {
        messages.to_vec()
    }
}

pub(super) fn erase<U: HandlerInput, O: Send + 'static, F>(
    handler: impl FnOnce(U, O) -> F + Clone + Send + Sync + 'static,
) -> Handler<O>
where
    F: Future<Output = Result<O, Failure>> + Send,
{
    Box::new(move |messages, output| {
        let (handler, input) = (handler.clone(), U::of(messages));
        Box::pin(async move { handler(input, output).await })
    })
}

/// Turns a panic or a missed deadline into a failure. Sets `has_waited` unless the call returned at once.
#[inline]
pub(super) async fn call_guarded<T>(
    limit: Duration,
    has_waited: &mut bool,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let mut call = pin!(AssertUnwindSafe(call).catch_unwind());
    // A timer costs more than a quick handler does.
    let outcome = match poll_immediate(&mut call).await {
        Some(outcome) => outcome,
        None => {
            *has_waited = true;
            timeout(limit, call).await.map_err(|_| format!("timed out after {limit:?}"))?
        }
    };
    outcome.unwrap_or_else(|panic| Err(format!("panicked: {}", panic_text(&*panic)).into()))
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
