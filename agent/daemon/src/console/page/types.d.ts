// What the node sends, as far as the page reads it. For `tsc --checkJs`; it is not served.

type Risk = "low" | "medium" | "high" | "critical";
type Tone = Risk | "good";
type Position = { lat: number; lon: number };
type Fault = { what: string; fix: string };

interface Status {
  site_id: string;
  node_id: string;
  version: string;
  time: string;
  uptime_s: number;
  position: Position | null;
  link: {
    state: "connected" | "offline";
    fault: Fault | null;
    warnings: Fault[];
    round_trip_ms: number | null;
  };
  queue: {
    pending: number;
    dropped: number;
    delivered: number;
    unconfirmed: number;
    set_aside: number;
    seq: number;
    bytes: number;
    max_bytes: number;
    fault: Fault | null;
  };
  sensors: Sensor[];
  outputs: { kind: string; url: string; connected: boolean; fault: Fault | null }[];
  live_wire: {
    advisories: number;
    rejected: string | null;
    drafts: { event_id: string; text: string }[];
  };
  policy: { revision: number | null; last_refusal: string | null };
}

interface Sensor {
  name: string;
  kind: string;
  state: "starting" | "listening" | "silent" | "deaf" | "failed" | "finished";
  last_heard_s?: number | null;
  fault?: Fault | null;
}

interface Zone {
  name: string;
  kind: "flight" | "watch" | "protected";
  rings: Position[][];
}

interface Track {
  incident: string;
  subject: string | null;
  label: string;
  risk: Risk;
  expected: boolean;
  summary: string;
  position: Position | null;
  height_m: number | null;
  speed_mps: number | null;
  course_deg: number | null;
  trail: Position[];
  emitters: { center_hz: number; hopping: boolean }[];
  operator: { position?: Position } | null;
}

interface Row {
  sensor: string;
  low_hz: number;
  high_hz: number;
  levels_db: number[];
  emitters: { class: string; drone: boolean; low_hz: number; high_hz: number }[];
}

interface Packet {
  packet: {
    event_id: string;
    event_label: string;
    summary: string;
    confidence: number;
    requires_cloud_analysis: boolean;
  };
  seq: number;
  observed_at: string;
  state: "open" | "update" | "closed";
  risk: Risk;
  test?: boolean;
  unset_clock?: object;
  delivery: "queued" | "set_aside" | "sent" | "confirmed";
  why: { reason: string } | null;
}

interface Incident {
  id: string;
  packets: Packet[];
  advisory: { event_id: string; text: string; complete: boolean } | null;
  evidence: { ref: string; media_type: string | null }[];
}
