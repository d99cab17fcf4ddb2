import { useOutlook } from "../../api/queries";
import type { Outlook } from "../../api/schema";
import { count, duration, few, number, time } from "../../format";
import { Facts, Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";

export function OutlookPanel({ id }: { id: string }) {
  const outlook = useOutlook(id);
  return (
    <Panel title="Why it waits">
      <Loaded query={outlook}>{(answer) => <Explanation id={id} outlook={answer} />}</Loaded>
    </Panel>
  );
}

function Explanation({ id, outlook }: { id: string; outlook: Outlook }) {
  const { estimated_start, planned_start, priority } = outlook;
  const when = (start: number) =>
    `${time(start)} (${start > outlook.time ? `in ${duration(start - outlook.time)}` : "now"})`;
  const parts = Object.entries(outlook.priority_parts)
    .filter(([, value]) => value !== 0)
    .map(([name, value]) => `${name} ${number(value)}`)
    .join(", ");
  const ruledOut = outlook.ruled_out.map(({ why, count: total, nodes }) => (
    <p key={why}>
      {count(total, "node")}: {why} <span className="muted">({few(nodes, nodes.length, total)})</span>
    </p>
  ));
  const advice = outlook.advice.map(({ change, start }) => (
    <p key={change}>
      <code>
        qalter -l {change} {id}
      </code>{" "}
      would start it {when(start)}
    </p>
  ));
  return (
    <Facts
      of={{
        Cause: outlook.cause,
        "Estimated start":
          estimated_start == null
            ? "No estimate is possible."
            : when(estimated_start) + (outlook.is_rough ? ", roughly, from the amount of work ahead" : ""),
        "Planned start":
          planned_start &&
          `${when(planned_start)}. ${(estimated_start ?? 0) > planned_start && !outlook.is_rough ? "A job of higher priority is expected to take it." : "No job of lower priority may delay it."}`,
        Priority: priority != null && number(priority) + (parts && ` (${parts})`),
        "Ruled out": ruledOut.length > 0 && ruledOut,
        "To start sooner": advice.length > 0 && advice,
      }}
    />
  );
}
