//! The real collector, with scripted nodes. Each scenario runs on SQLite and again on PostgreSQL.

mod advice;
mod cloud;
mod evidence;
mod packets;
mod reading;
mod servers;
mod trust;

use anyhow::Result;
use rooivalk_sim::rig::Postgres;

use self::cloud::Backend;

type Scenario = (&'static str, fn(&Backend) -> Result<()>);

macro_rules! scenarios {
    ($($module:ident :: $name:ident,)+) => {
        $(
            #[test]
            fn $name() -> Result<()> {
                $module::$name(&Backend::Sqlite)
            }
        )+

        #[test]
        #[ignore = "needs PostgreSQL and Mosquitto"]
        fn every_scenario_holds_on_postgres() -> Result<()> {
            let server = Postgres::started()?;
            let backend = Backend::Postgres(&server);
            let all: &[Scenario] = &[$((stringify!($name), $module::$name)),+];
            all.chunks(4).try_for_each(|some| std::thread::scope(|scope| {
                let run = |&(name, scenario): &Scenario| {
                    let backend = &backend;
                    scope.spawn(move || scenario(backend).map_err(|error| error.context(name)))
                };
                let running: Vec<_> = some.iter().map(run).collect();
                running.into_iter().try_for_each(|thread| thread.join().expect("a scenario failed"))
            }))
        }
    };
}

scenarios! {
    packets::each_event_is_printed_once_and_every_copy_is_confirmed,
    packets::a_heartbeat_learns_what_is_missing_and_its_losses_are_shown,
    packets::restarted_numbers_and_cloned_cards_lose_nothing,
    packets::an_unset_clock_is_corrected_once_the_boot_is_dated,
    packets::a_silent_node_is_an_alert_that_reaches_a_flaky_webhook,
    packets::nodes_that_see_one_aircraft_share_a_site_incident,
    packets::garbage_is_counted_and_stops_nothing,
    trust::a_packet_waits_for_its_key,
    trust::what_strangers_send_takes_bounded_room,
    trust::forgeries_are_quarantined_until_the_box_is_replaced,
    trust::only_enrolled_nodes_are_taken_when_so_asked,
    trust::a_bundle_is_stored_once_also_when_the_link_returns,
    trust::a_policy_is_signed_and_its_revision_rises,
    evidence::chunks_are_joined_resumed_and_checked,
    evidence::evidence_that_was_not_pushed_is_asked_for,
    evidence::uploads_that_never_finish_give_way,
    advice::rules_answer_at_once_add_the_evidence_and_replay_later,
    advice::a_model_streams_through_and_rules_cover_for_it,
    reading::packets_are_selected_and_text_stays_text,
    reading::verify_names_gaps_and_altered_rows,
}
