//! Calls a handler for one message after another, for as long as it succeeds without waiting.
//!
//! For such a handler, the awaits of an ordered worker cost several times as much as the call. This loop has none,
//! and leaves all else to the worker.

use std::slice;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{FutureExt, future};

use crate::Message;
use crate::processing::handler::{Call, HandlerFuture, poll_guarded};
use crate::processing::pending::PendingMessages;
use crate::processing::retry::RunContext;
use crate::processing::strategy::CommitStrategy;
use crate::typed::DecodeQueue;

pub(super) enum QuickOutcome<O> {
    /// The first pending message has not been started, and needs the worker.
    NotStarted,
    /// Some messages are done and acked.
    Done,
    /// The call for the first pending message has failed or is waiting.
    Unfinished(Message, HandlerFuture<O>),
}

/// `now_millis` is the present time. It returns when the clock has moved, so that the worker can yield.
#[inline]
pub(super) fn handle_quickly<S: CommitStrategy>(
    context: &RunContext<S>,
    pending: &mut PendingMessages,
    mut decoded: Option<&mut DecodeQueue>,
    now_millis: i64,
    task: &mut Context<'_>,
) -> QuickOutcome<S::Output> {
    let Some(messages) = pending.first_mut().filter(|messages| messages.may_process()) else {
        return QuickOutcome::NotStarted;
    };
    let clock = context.consumer.cluster().clock;
    let (mut message, mut done, mut last_call_millis) = (messages.peek(0), 0, 0);
    let outcome = loop {
        let Some(output) = S::EMPTY_OUTPUT else { break QuickOutcome::NotStarted };
        if decoded.as_mut().is_some_and(|queue| !queue.replace_now(&message)) {
            break QuickOutcome::NotStarted;
        }
        messages.set_started(1);
        let input =
            Call { messages: slice::from_ref(&message), decoded: decoded.as_deref_mut(), earlier_calls: 0 };
        let mut call = (context.handler)(input, output);
        match poll_guarded(call.as_mut(), task) {
            Poll::Ready(Ok(_)) => drop(call),
            Poll::Ready(failed) => break QuickOutcome::Unfinished(message, future::ready(failed).boxed()),
            Poll::Pending => break QuickOutcome::Unfinished(message, call),
        }
        done += 1;
        last_call_millis = clock.now_millis() - now_millis;
        if !messages.ack_one_and_check() || last_call_millis != 0 {
            break QuickOutcome::Done;
        }
        message.move_to_next();
    };
    pending.remove_empty();
    context.meters.on_quick_calls(done, Duration::from_millis(last_call_millis.max(0) as u64));
    outcome
}
