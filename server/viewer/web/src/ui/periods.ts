export const HOUR = 3600;
export const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

const PERIODS = { hour: HOUR, "6 hours": 6 * HOUR, day: DAY, week: WEEK, "30 days": 30 * DAY, year: 365 * DAY };

/** Options for a `seconds` parameter. */
export const periods = (direction: "Last" | "Next") =>
  Object.entries(PERIODS).map(([name, seconds]) => [String(seconds), `${direction} ${name}`] as const);
