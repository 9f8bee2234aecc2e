//! Calls the user's async code, and turns a panic or a timeout in it into a failure.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::future::poll_immediate;
use tokio::time::timeout;

use super::Failure;
use crate::sync::panic_text;
use crate::typed::DecodeQueue;
use crate::{Message, MessageType};

/// Any form of handler, with its type erased. It takes the output to write to, and returns that output.
pub(super) type Handler<O> = Box<dyn Fn(Call<'_>, O) -> HandlerFuture<O> + Send + Sync>;
pub(super) type HandlerFuture<O> = BoxFuture<'static, Result<O, Failure>>;

/// The messages for one call of a handler.
pub(super) struct Call<'a> {
    pub(super) messages: &'a [Message],
    /// In a typed run, what the messages have been decoded to. The call empties it.
    pub(super) decoded: Option<&'a mut DecodeQueue>,
    pub(super) earlier_calls: u32,
}

impl Call<'_> {
    #[inline]
    fn next_input<M: MessageType>(&mut self, message: &Message) -> M {
        M::for_handler(
            message,
            message.attempt().saturating_add(self.earlier_calls),
            self.decoded.as_deref_mut(),
        )
    }
}

/// What a handler is given: one message, or a batch.
pub(super) trait HandlerInput: Send + 'static {
    const DEFAULT_MAX_MESSAGES: usize;

    fn of(call: Call<'_>) -> Self;
}

impl<M: MessageType> HandlerInput for M {
    const DEFAULT_MAX_MESSAGES: usize = 1;

    #[inline]
    fn of(mut call: Call<'_>) -> Self {
        call.next_input(&call.messages[0])
    }
}

impl<M: MessageType> HandlerInput for Vec<M> {
    const DEFAULT_MAX_MESSAGES: usize = 1000;

    fn of(mut call: Call<'_>) -> Self {
        call.messages.iter().map(|message| call.next_input(message)).collect()
    }
}

pub(super) fn erase<U: HandlerInput, O: Send + 'static, F>(
    handler: impl FnOnce(U, O) -> F + Clone + Send + Sync + 'static,
) -> Handler<O>
where
    F: Future<Output = Result<O, Failure>> + Send,
{
    Box::new(move |call, output| {
        let (handler, input) = (handler.clone(), U::of(call));
        Box::pin(async move { handler(input, output).await })
    })
}

/// An async function or closure that borrows shared state, as [`Consumer::run_with`](crate::Consumer::run_with)
/// takes it. Every one whose future is `Send` has this trait, so you never implement it. Its hidden items are no
/// part of the API.
///
/// `Args` is a tuple of its arguments after the state, and `R` is its result.
pub trait StateHandler<'a, S: 'a, Args, R>: Send + Sync + 'static {
    // Rust 1.88 cannot prove that a returned `impl Future` is `Send` for every lifetime, so the type is named.
    #[doc(hidden)]
    type Call: Future<Output = R> + Send;

    #[doc(hidden)]
    fn call_with_state(&self, state: &'a S, args: Args) -> Self::Call;
}

impl<'a, S: 'a, A, H, F> StateHandler<'a, S, (A,), F::Output> for H
where
    H: Fn(&'a S, A) -> F + Send + Sync + 'static,
    F: Future + Send,
{
    type Call = F;

    fn call_with_state(&self, state: &'a S, (input,): (A,)) -> F {
        self(state, input)
    }
}

impl<'a, S: 'a, A, B, H, F> StateHandler<'a, S, (A, B), F::Output> for H
where
    H: Fn(&'a S, A, B) -> F + Send + Sync + 'static,
    F: Future + Send,
{
    type Call = F;

    fn call_with_state(&self, state: &'a S, (input, output): (A, B)) -> F {
        self(state, input, output)
    }
}

/// `to_args` makes the handler's arguments from its input and what it writes to.
pub(super) fn erase_with_state<S, U, O, Args, E>(
    state: Arc<S>,
    handler: impl for<'a> StateHandler<'a, S, Args, Result<O, E>>,
    to_args: fn(U, O) -> Args,
) -> Handler<O>
where
    S: Send + Sync + 'static,
    U: HandlerInput,
    O: Send + 'static,
    Args: Send + 'static,
    E: Into<Failure>,
{
    let shared = Arc::new((state, handler));
    Box::new(move |call, output| {
        let (shared, args) = (shared.clone(), to_args(U::of(call), output));
        Box::pin(async move { shared.1.call_with_state(&shared.0, args).await.map_err(Into::into) })
    })
}

/// Turns a panic or a missed deadline into a failure. Calls `on_wait` unless the call returned at once.
#[inline]
pub(super) async fn call_guarded<T>(
    limit: Duration,
    on_wait: impl FnOnce(),
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let mut call = pin!(call);
    let mut guarded = poll_fn(|task| poll_guarded(call.as_mut(), task));
    // A timer costs more than a quick handler does.
    if let Some(outcome) = poll_immediate(&mut guarded).await {
        return outcome;
    }
    on_wait();
    timeout(limit, guarded).await.map_err(|_| format!("timed out after {limit:?}"))?
}

/// Turns a panic into a failure.
#[inline]
pub(super) fn poll_guarded<T>(
    call: Pin<&mut (impl Future<Output = Result<T, Failure>> + ?Sized)>,
    task: &mut Context<'_>,
) -> Poll<Result<T, Failure>> {
    catch_unwind(AssertUnwindSafe(|| call.poll(task)))
        .unwrap_or_else(|panic| Poll::Ready(Err(format!("panicked: {}", panic_text(&*panic)).into())))
}
