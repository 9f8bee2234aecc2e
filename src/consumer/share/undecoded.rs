//! The messages of a typed share consumer that `recv` has taken and not yet delivered.
//!
//! Each release of a record uses up one of its few deliveries. So while a decoder waits or fails, the member keeps
//! all that it has acquired, renews those locks, and asks for no more.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::ShareMessage;
use super::shared::Shared;
use crate::consumer::MessageType;
use crate::typed::{DecodeQueue, RECV_PAUSES};
use crate::{Error, Result};

/// While one exists, no queued record is released for its age, and the locks of delivered messages are renewed.
pub(crate) struct KeepLocks(Arc<Shared>);

impl KeepLocks {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        shared.state.lock().waiting_decoders += 1;
        Self(shared.clone())
    }
}

impl Drop for KeepLocks {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.waiting_decoders -= 1;
        state.decoder_waited_until = Some(Instant::now());
        drop(state);
        self.0.signals.wake_fetcher.notify_one();
    }
}

pub(super) struct Undecoded {
    pub(super) messages: VecDeque<ShareMessage>,
    /// The results for the first of `messages`.
    queue: DecodeQueue,
    /// Set from when a decoder first waits until no message is left.
    keep_locks: Option<KeepLocks>,
}

impl Undecoded {
    /// `None` unless the consumer is typed.
    pub(super) fn new(shared: &Shared) -> Option<Box<Self>> {
        let queue = shared.decode_queue(RECV_PAUSES)?;
        Some(Box::new(Self { messages: VecDeque::new(), queue, keep_locks: None }))
    }

    /// Decodes the first message, and then as many as need no waiting, up to `limit` in all.
    pub(super) async fn decode(&mut self, shared: &Arc<Shared>, limit: usize) -> Result<()> {
        tokio::select! {
            biased;
            () = poll_fn(|task| self.poll_decode(shared, limit, task)) => Ok(()),
            () = async { Box::pin(shared.stopping()).await } => {
                Err(shared.state.lock().error.clone().unwrap_or_else(|| Error::closed("share consumer")))
            }
        }
    }

    fn poll_decode(&mut self, shared: &Arc<Shared>, limit: usize, task: &mut Context<'_>) -> Poll<()> {
        while self.queue.len() < limit.min(self.messages.len()) {
            let message = &self.messages[self.queue.len()].message;
            if self.queue.poll_push(|| message.clone(), task).is_pending() {
                self.keep_locks.get_or_insert_with(|| KeepLocks::new(shared));
                shared.state.lock().activity += 1;
                return if self.queue.len() == 0 { Poll::Pending } else { Poll::Ready(()) };
            }
        }
        Poll::Ready(())
    }

    /// Gives up decoding.
    pub(super) fn take_all(&mut self) -> VecDeque<ShareMessage> {
        self.queue.truncate(0);
        self.keep_locks = None;
        std::mem::take(&mut self.messages)
    }

    /// The next message that is decoded. It passes over one that has lost its lock during a wait, because the
    /// group delivers that again.
    pub(super) fn pop<M: MessageType>(&mut self) -> Option<ShareMessage<M::Received>> {
        while self.queue.len() > 0 {
            let ShareMessage { message, ack } = self.messages.pop_front()?;
            let (message, _) = M::for_recv(message, Some(&mut self.queue));
            let has_lock = self.keep_locks.is_none() || ack.has_lock();
            if self.messages.is_empty() {
                self.keep_locks = None;
            }
            if has_lock {
                return Some(ShareMessage { message, ack });
            }
        }
        None
    }
}
