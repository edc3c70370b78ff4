//! Decides whether an etcd member may be added, removed or restarted. It does no I/O.
//!
//! The caller reads etcd's live member list and calls [`judge`]. For as long as the verdict is [`Verdict::Remove`], it
//! removes that one member, reads the list again and asks again.

use std::{collections::BTreeSet, fmt, net::Ipv4Addr};

/// An entry of etcd's member list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub id: u64,
    pub peer_urls: Vec<String>,
    pub is_learner: bool,
    /// It has started, passes etcd's health check, and answers with this cluster's id.
    pub is_healthy: bool,
}

/// The peer URL of the member on the node with this mesh address.
pub fn peer_url(address: Ipv4Addr) -> String {
    format!("https://{address}:2380")
}

/// What the caller wants to do to the member at `address`.
///
/// `known` has the addresses of the nodes that are meant to be members. An unhealthy member at any other address is an
/// orphan: its machine is gone.
#[derive(Debug, Clone, Copy)]
pub enum Change<'a> {
    Add { address: Ipv4Addr, known: &'a BTreeSet<Ipv4Addr> },
    Restart { address: Ipv4Addr, known: &'a BTreeSet<Ipv4Addr> },
    Remove { address: Ipv4Addr },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The member may be added or restarted now. For a removal: it is no longer in the list.
    Proceed,
    /// Remove the member with this id, and ask again. `successor` is a healthy voter that can take over as leader.
    Remove {
        member: u64,
        successor: u64,
    },
    Refuse(Refusal),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// Counts the present members.
    NoQuorumAfterAdding {
        healthy: usize,
        members: usize,
    },
    /// Counts the voters that would remain.
    NoQuorumAfterRemoving {
        healthy: usize,
        voters: usize,
    },
    UnhealthyPeer {
        peer_urls: Vec<String>,
    },
}

pub fn judge(members: &[Member], change: Change) -> Verdict {
    if let Some(leaving) = members.iter().find(|member| member.must_leave_for(change)) {
        return judge_removal(members, leaving);
    }
    let refusal = match change {
        Change::Add { .. } => refuse_addition(members),
        Change::Restart { address, .. } => refuse_restart(members, address),
        Change::Remove { .. } => None,
    };
    refusal.map_or(Verdict::Proceed, Verdict::Refuse)
}

fn judge_removal(members: &[Member], leaving: &Member) -> Verdict {
    let voters: Vec<&Member> = members.iter().filter(|member| member.id != leaving.id && !member.is_learner).collect();
    let healthy: Vec<&Member> = voters.iter().copied().filter(|voter| voter.is_healthy).collect();
    match healthy.first() {
        Some(successor) if is_quorum(healthy.len(), voters.len()) => {
            Verdict::Remove { member: leaving.id, successor: successor.id }
        }
        _ => Verdict::Refuse(Refusal::NoQuorumAfterRemoving { healthy: healthy.len(), voters: voters.len() }),
    }
}

/// The new member counts as healthy: kubeadm adds it as a learner, and promotes it only once it has caught up.
fn refuse_addition(members: &[Member]) -> Option<Refusal> {
    let healthy = members.iter().filter(|member| member.is_healthy).count();
    (!is_quorum(healthy + 1, members.len() + 1))
        .then_some(Refusal::NoQuorumAfterAdding { healthy, members: members.len() })
}

fn refuse_restart(members: &[Member], address: Ipv4Addr) -> Option<Refusal> {
    let unhealthy = members.iter().find(|member| !member.is_at(address) && !member.is_healthy)?;
    Some(Refusal::UnhealthyPeer { peer_urls: unhealthy.peer_urls.clone() })
}

fn is_quorum(healthy: usize, voters: usize) -> bool {
    healthy > voters / 2
}

impl Member {
    pub fn is_at(&self, address: Ipv4Addr) -> bool {
        self.peer_urls.contains(&peer_url(address))
    }

    fn must_leave_for(&self, change: Change) -> bool {
        match change {
            // A member at the joining node's own address is left from an attempt that failed.
            Change::Add { address, known } => self.is_at(address) || self.is_orphan(known),
            // An orphan's replacement joins only after the upgrade, so its join cannot remove the orphan in time.
            Change::Restart { known, .. } => self.is_orphan(known),
            Change::Remove { address } => self.is_at(address),
        }
    }

    fn is_orphan(&self, known: &BTreeSet<Ipv4Addr>) -> bool {
        !self.is_healthy && !known.iter().any(|address| self.is_at(*address))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoQuorumAfterAdding { healthy, members } => {
                write!(f, "only {healthy} of the {members} etcd members are healthy")
            }
            Self::NoQuorumAfterRemoving { healthy, voters } => write!(
                f,
                "only {healthy} of the {voters} etcd members that would remain are healthy, which is no quorum"
            ),
            Self::UnhealthyPeer { peer_urls } => write!(f, "the etcd member at {} is not healthy", peer_urls.join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEWCOMER: u8 = 100;

    fn address(id: u8) -> Ipv4Addr {
        Ipv4Addr::new(192, 168, 2, id)
    }

    /// One letter for each member: `h`ealthy, `u`nhealthy or a healthy `l`earner. A capital is no known node's.
    fn cluster(states: &str) -> (Vec<Member>, BTreeSet<Ipv4Addr>) {
        let states = || (0..).zip(states.chars());
        let members = states().map(|(id, state)| Member {
            id: id.into(),
            peer_urls: vec![peer_url(address(id))],
            is_learner: state == 'l',
            is_healthy: !matches!(state, 'u' | 'U'),
        });
        let known = states().filter(|(_, state)| state.is_lowercase()).map(|(id, _)| address(id));
        (members.collect(), known.collect())
    }

    fn add(states: &str, id: u8) -> Verdict {
        let (members, known) = cluster(states);
        judge(&members, Change::Add { address: address(id), known: &known })
    }

    fn restart_first(states: &str) -> Verdict {
        let (members, known) = cluster(states);
        judge(&members, Change::Restart { address: address(0), known: &known })
    }

    fn remove(states: &str, id: u8) -> Verdict {
        judge(&cluster(states).0, Change::Remove { address: address(id) })
    }

    #[test]
    fn a_member_leaves_only_if_the_remaining_voters_have_quorum() {
        for (states, successor) in [("hh", 1), ("uhh", 1), ("huhh", 2)] {
            assert_eq!(remove(states, 0), Verdict::Remove { member: 0, successor }, "{states}");
        }
        for (states, healthy, voters) in [("hhu", 1, 2), ("hl", 0, 0), ("h", 0, 0)] {
            assert_eq!(remove(states, 0), Verdict::Refuse(Refusal::NoQuorumAfterRemoving { healthy, voters }));
        }
    }

    #[test]
    fn the_removal_of_an_absent_member_is_done_whatever_the_health_of_the_rest() {
        assert_eq!(remove("huU", NEWCOMER), Verdict::Proceed);
    }

    #[test]
    fn a_member_joins_only_if_the_result_has_quorum() {
        for states in ["h", "hh", "hhu", "hhhuu"] {
            assert_eq!(add(states, NEWCOMER), Verdict::Proceed, "{states}");
        }
        for (states, healthy, members) in [("u", 0, 1), ("huu", 1, 3), ("hhuuu", 2, 5)] {
            assert_eq!(add(states, NEWCOMER), Verdict::Refuse(Refusal::NoQuorumAfterAdding { healthy, members }));
        }
    }

    #[test]
    fn only_a_failed_join_or_an_orphan_is_removed_before_a_join() {
        let removal = Verdict::Remove { member: 2, successor: 0 };
        assert_eq!([add("hhu", 2), add("hhl", 2), add("hhU", NEWCOMER)], [(); 3].map(|()| removal.clone()));
        assert_eq!(add("hhu", NEWCOMER), Verdict::Proceed, "its node may come back");
        assert_eq!(add("hhH", NEWCOMER), Verdict::Proceed, "it works, whoever added it");
    }

    #[test]
    fn an_unhealthy_peer_blocks_a_restart_and_the_members_own_health_does_not() {
        for states in ["h", "hhh", "uhh"] {
            assert_eq!(restart_first(states), Verdict::Proceed, "{states}");
        }
        for states in ["hhu", "uhu"] {
            let Verdict::Refuse(refusal) = restart_first(states) else { panic!("{states} may restart") };
            assert_eq!(refusal.to_string(), "the etcd member at https://192.168.2.2:2380 is not healthy");
        }
    }

    #[test]
    fn an_orphan_is_removed_before_a_restart_if_quorum_holds() {
        assert_eq!(restart_first("hhU"), Verdict::Remove { member: 2, successor: 0 });
        assert_eq!(restart_first("huU"), Verdict::Refuse(Refusal::NoQuorumAfterRemoving { healthy: 1, voters: 2 }));
    }
}
