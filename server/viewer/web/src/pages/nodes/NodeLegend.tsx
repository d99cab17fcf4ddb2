import type { NodeState } from "../../api/schema";
import { number } from "../../format";

const STATES: Record<NodeState, string> = {
  idle: "idle",
  partial: "partly full",
  full: "full",
  offline: "offline",
  down: "down",
};

export function NodeLegend({ counts }: { counts: Record<string, number> }) {
  return (
    <p className="legend">
      {Object.entries(STATES).map(([state, text]) => (
        <span key={state}>
          <i className={`swatch ${state}`} /> <b>{number(counts[state] ?? 0)}</b> {text}
        </span>
      ))}
    </p>
  );
}
