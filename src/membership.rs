//! A consumer's place in its group.

/// Who a consumer is in its group at one moment.
///
/// [`Transaction::send_offsets`](crate::Transaction::send_offsets) shows it to the group, which
/// refuses the offsets if it has moved on without that member.
#[derive(Clone, Debug)]
pub struct Membership {
    pub(crate) group: String,
    pub(crate) member_id: String,
    /// Under KIP-848, the member's epoch.
    pub(crate) generation: i32,
    pub(crate) instance_id: Option<String>,
}
