import type { Maybe } from "../format";

interface Props {
  total: Maybe<number>;
  used?: Maybe<number>;
  /** Drawn paler, behind what is used. */
  allocated?: number;
  /** Drawn hatched, from the far end. */
  unavailable?: number;
}

/** A bar that repeats figures given beside it, and so is hidden from screen readers. */
export function Meter({ total, ...parts }: Props) {
  if (!total) return null;
  return (
    <span className="meter" aria-hidden>
      {(["unavailable", "allocated", "used"] as const).map((name) => {
        const part = parts[name];
        return part ? (
          <i key={name} className={name} style={{ width: `${Math.min(100, (100 * part) / total)}%` }} />
        ) : null;
      })}
    </span>
  );
}
