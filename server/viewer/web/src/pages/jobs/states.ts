import type { JobState } from "../../api/schema";

export const LIVE_STATES: JobState[] = [
  "running",
  "queued",
  "held",
  "waiting",
  "begun",
  "suspended",
  "exiting",
  "transit",
];

export const FINISHED_STATES: JobState[] = ["succeeded", "failed", "deleted", "moved"];
