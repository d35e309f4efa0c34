//! The page, in a browser.

use anyhow::{Context, Result};
use rooivalk_sim::rig::{Agent, Collector, Link, Proxy, embedded_broker, wait_until};
use rooivalk_sim::scene::{Mode, Radio, Scene};
use serde_json::json;

use crate::browser::Browser;
use crate::{MARKUP, SITE, assert_no_operator, breach};

const TOKEN: &str = "0123456789abcdef";

/// The least contrast between any text and what lies behind it.
const LEAST_CONTRAST: &str = r"(() => {
  const light = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e) => { const c = getComputedStyle(e).backgroundColor; return c.startsWith('rgba') ? behind(e.parentElement) : c; };
  const texts = [...document.querySelectorAll('body *:not(svg *)')].filter((e) => e.firstChild?.nodeType === 3);
  return Math.min(...texts.map((e) => light(getComputedStyle(e).color) / light(behind(e))).map((r) => Math.max(r, 1 / r)));
})()";

fn assert_fits_a_phone_in_sunlight(browser: &mut Browser) -> Result<()> {
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    )?;
    for theme in ["dark", "light"] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        )?;
        browser
            .wait_until(&format!("getComputedStyle(document.body).colorScheme === '{theme}'"))?;
        let contrast = browser.evaluate(LEAST_CONTRAST)?;
        assert!(contrast.as_f64() >= Some(7.0), "{theme}: {contrast}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth")?, true);
    }
    Ok(())
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_follows_an_incident_to_its_advisory_and_says_when_it_has_lost_the_node() -> Result<()> {
    let broker = embedded_broker()?;
    let _collector = Collector::start(&format!("mqtt://127.0.0.1:{broker}"), &[])?;
    let uplink = Proxy::start(broker, Link::Cut)?;
    let config = format!(
        "{SITE}[gate]\nanalysis_below = 1.0\nlost_after = '10 min'\nclose_after = '20 min'"
    );
    let node = Agent::started(&uplink.url(), &config)?;
    let wifi = Proxy::start(node.port, Link::FAST)?;
    let mut browser = Browser::open(&format!("http://127.0.0.1:{}/?token={TOKEN}", wifi.port))?;
    browser.wait_for_text("#verdict", "Nothing is listening")?;
    browser.wait_for_text("#health", "Offline")?;
    assert_eq!(browser.evaluate("location.search")?, "");

    breach(&node, MARKUP)?;
    browser.wait_for_text("#verdict", "Perimeter breach candidate")?;
    browser.wait_for_text("#tracks", "<img src=x>\"&")?;
    browser.wait_for_text("summary", "queued")?;
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length")?, 0);
    let is_north_west = "(([zone, node, craft]) => craft.x < node.x && craft.y < node.y && craft.x > zone.x && craft.y > zone.y)
        (['.zone', '.node', '.craft'].map((shape) => document.querySelector(shape).getBoundingClientRect()))";
    assert_eq!(browser.evaluate(is_north_west)?, true);

    // Past the theme and the three zoom buttons.
    (0..5).try_for_each(|_| browser.press("Tab", 9))?;
    browser.press("Enter", 13)?;
    browser.wait_for_text("details", "Waiting for the cloud")?;
    uplink.set(Link::FAST);
    browser.wait_for_text("summary", "confirmed")?;
    browser.wait_until(
        "document.querySelector('details[open]:focus-within .advisory').innerText.length > 20",
    )?;
    assert_no_operator(&browser.evaluate("document.body.innerHTML")?.to_string());
    assert_fits_a_phone_in_sunlight(&mut browser)?;

    wifi.set(Link::Silent);
    browser.wait_for_text("#verdict", "Lost the node")?;
    // Otherwise the browser tries each of its dead connections in turn.
    let connections = wifi.connections();
    wifi.set(Link::Cut);
    wait_until("a new connection", || wifi.connections() > connections)?;
    wifi.set(Link::FAST);
    browser.wait_for_text("#verdict", "Perimeter breach candidate")?;
    assert_eq!(browser.errors, [json!(null); 0]);
    Ok(())
}

#[test]
#[ignore = "needs Chromium"]
fn the_waterfall_names_a_drones_link() -> Result<()> {
    let mut scene = Scene::new(Radio::RtlSdr.at(915e6, 1), 1.0, 1);
    scene.add(Mode::named("expresslrs/900-200hz").context("no such mode")?, 20.0);
    let radio = "[[sensor]]\nname = 'mast'\nkind = 'iq'\ncenter = '915 MHz'\nrate = '2.4 MS/s'\nformat = 'cu8'\n\
                 command = ['sh', '-c', 'while cat link.cu8; do sleep 1; done']";
    let mut node = Agent::new(&format!("mqtt://127.0.0.1:{}", embedded_broker()?), radio)?;
    std::io::copy(
        &mut scene.samples(),
        &mut std::fs::File::create(node.folder.path().join("link.cu8"))?,
    )?;
    node.start()?;

    let mut browser = Browser::open(&node.http.url)?;
    browser.wait_for_text("#waterfalls", "(drone)")?;
    browser.wait_for_text("figcaption", "916.2 MHz")?;
    browser.wait_until("document.querySelector('canvas').getContext('2d').getImageData(0, 1, 512, 9).data.some((v, i) => i % 4 === 0 && v > 100)")?;
    browser.wait_until("(document.querySelector('details').open = true) && document.querySelector('details img').naturalWidth > 0")?;
    assert_eq!(browser.errors, [json!(null); 0]);
    Ok(())
}
