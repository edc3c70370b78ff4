use jiff::Timestamp;
use serde_json::json;

use super::{cluster, pages::Pages};
use crate::status::View;

const MARKUP: &str = "<img src=x onerror=\"alert(1)\">";

fn view(name: &str, health: &str) -> View {
    let at = "1970-01-01T00:00:00Z";
    let cluster = json!({
        "state": "", "phase": "", "previous": [], "id": "shop-1", "outputNamespace": "", "version": MARKUP, "readyNodes": 2,
        "wantedNodes": 3, "health": health, "message": MARKUP, "events": [{"reason": "R", "message": MARKUP, "timestamp": at}],
        "waits": [{"subject": MARKUP, "reason": "R", "blocker": MARKUP, "wayOut": MARKUP, "since": at}],
    });
    let status = json!({"observedGeneration": 1, "clusters": {"shop": cluster}, "warnings": [MARKUP]});
    let metadata = json!({"namespace": "team", "name": name, "generation": 1});
    View::of(&serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap())
}

#[test]
fn users_text_stays_text() {
    let (pages, view, now) = (Pages::new("t").unwrap(), view("one", "Ready"), Timestamp::UNIX_EPOCH);
    let shown = cluster::describe(&view, view.status.clusters.iter().next(), None, &[], now);
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", MARKUP).finish();
    for page in [pages.fleet([&view], &query, Some(MARKUP.into()), now), pages.cluster(shown, Some(MARKUP.into()))] {
        let page = page.unwrap();
        assert!(
            page.matches("&lt;img src=x").count() >= 4 && !page.contains("<img") && !page.contains("\"alert("),
            "{page}"
        );
    }
}

#[test]
fn a_page_has_a_hundred_of_a_thousand_clusters_and_the_failing_one_first() {
    let views = Vec::from_iter(
        (0..1000).map(|number| view(&format!("m{number:03}"), if number == 777 { "Failing" } else { "Ready" })),
    );
    let names = |query: &str| {
        let page = Pages::new("t").unwrap().fleet(&views, query, None, Timestamp::UNIX_EPOCH).unwrap();
        Vec::from_iter(page.split("href=\"/t/manifests/team/").skip(1).map(|rest| rest[..4].to_owned()))
    };
    assert_eq!((names("").len(), &*names("")[0], &*names("page=2")[0]), (100, "m777", "m099"));
    assert_eq!((names("q=FAILING+shop"), names("q=nothing").len()), (vec!["m777".to_owned()], 0));
    assert_eq!((&*names("page=99999")[99], &*names("page=-1")[0]), ("m999", "m777"));
}
