import { TrendingDown, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Mark } from "../api/schema";
import { capital, type Maybe } from "../format";
import { Meter } from "./Meter";

const MARKS = {
  wasteful: { Icon: TrendingDown, meaning: "asked for much and uses little" },
  pressing: { Icon: TriangleAlert, meaning: "asked for nothing and is at its default limit" },
};

export function MarkTag({ mark, children }: { mark: Mark; children?: ReactNode }) {
  const { Icon, meaning } = MARKS[mark];
  return (
    <span className={`mark ${mark}`} title={capital(meaning)}>
      <Icon />
      {children ?? capital(mark)}
    </span>
  );
}

export function MarkLegend() {
  return (
    <p className="legend">
      {(["wasteful", "pressing"] as const).map((mark) => (
        <span key={mark}>
          <MarkTag mark={mark} /> {MARKS[mark].meaning}
        </span>
      ))}
    </p>
  );
}

interface UsageProps {
  used: Maybe<number>;
  of: Maybe<number>;
  format: (value: Maybe<number>) => string;
  mark?: Mark;
}

/** What is used, over a bar of how much of the request that is. */
export function Usage({ used, of, format, mark }: UsageProps) {
  const Icon = mark && MARKS[mark].Icon;
  return (
    <span className={`usage ${mark ?? ""}`}>
      <span>
        {Icon && <Icon role="img" aria-label={mark} />}
        {format(used)}
      </span>
      {used != null && <Meter total={of} used={used} />}
    </span>
  );
}
