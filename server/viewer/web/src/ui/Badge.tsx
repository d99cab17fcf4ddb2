import type { ReactNode } from "react";
import type { JobState, NodeState } from "../api/schema";
import { capital } from "../format";

type Tone = "good" | "busy" | "plain" | "warn" | "bad";

const TONES: Record<JobState | NodeState, Tone> = {
  running: "good",
  exiting: "good",
  begun: "good",
  suspended: "warn",
  queued: "busy",
  held: "warn",
  waiting: "plain",
  transit: "plain",
  succeeded: "plain",
  failed: "bad",
  deleted: "plain",
  moved: "plain",
  idle: "plain",
  partial: "busy",
  full: "busy",
  offline: "warn",
  down: "bad",
};

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function StateBadge({ state }: { state: JobState | NodeState }) {
  return <Badge tone={TONES[state]}>{capital(state)}</Badge>;
}
