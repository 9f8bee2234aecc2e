//! Wraps a handler in its client's hooks: the interceptors see its messages, and each call gets a span.

use std::future::poll_fn;
use std::task::Poll;

use super::consumer::RunConsumer;
use super::handler::Handler;
use super::strategy::CommitStrategy;
use crate::Message;
use crate::interceptor::HandlerCall;
use crate::sync::call_user;

/// Without hooks it returns the handler as it is.
pub(super) fn intercept<S: CommitStrategy>(
    handler: Handler<S::Output>,
    consumer: &impl RunConsumer,
    is_batch: bool,
) -> Handler<S::Output> {
    let Some(hooks) = consumer.cluster().hooks.clone() else { return handler };
    let client_id = consumer.cluster().client_id().to_owned();
    let group = consumer.group().map(str::to_owned);
    Box::new(move |call, output| {
        let messages = call.messages;
        hooks.on_receive(messages.iter().map(Message::view));
        let mut call = handler(call, output);
        let about = HandlerCall { client_id: &client_id, group: group.as_deref(), messages, is_batch };
        let span =
            hooks.tracer.as_ref().and_then(|tracer| call_user("the tracer", || tracer.start_handler(about)));
        let Some(span) = span else { return call };
        Box::pin(async move {
            let mut outcome = poll_fn(|task| {
                let mut poll = Poll::Pending;
                span.enter(&mut || poll = call.as_mut().poll(task));
                poll
            })
            .await;
            if let Ok(output) = &mut outcome {
                S::change_records(output, |record| span.inject(record));
            }
            span.end(outcome.as_ref().err().map(ToString::to_string));
            outcome
        })
    })
}
