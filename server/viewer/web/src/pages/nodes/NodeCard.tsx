import type { Node } from "../../api/schema";
import { bytes, count, number } from "../../format";
import { StateBadge } from "../../ui/Badge";
import { Meter } from "../../ui/Meter";

export const SUPPLIES = [
  { title: "CPUs", key: "cpus", format: number },
  { title: "Memory", key: "mem", format: bytes },
  { title: "GPUs", key: "gpus", format: number },
] as const;

export function NodeCard({ node }: { node: Node }) {
  return (
    <div className="node-card">
      <div className="spread">
        <strong className="clip">{node.name}</strong>
        <StateBadge state={node.state} />
      </div>
      {SUPPLIES.filter(({ key }) => node[key].total > 0).map(({ title, key, format }) => {
        const { total, allocated, used, free } = node[key];
        return (
          <div key={key}>
            <div className="spread minor">
              <span>{title}</span>
              <span>
                {format(free)} <span className="wide">of {format(total)}</span> free
              </span>
            </div>
            <Meter
              total={total}
              allocated={allocated}
              used={used}
              unavailable={Math.max(0, total - allocated - free)}
            />
          </div>
        );
      })}
      <span className="minor">{count(node.jobs, "job")}</span>
      {node.comment && (
        <span className="comment" title={node.comment}>
          {node.comment}
        </span>
      )}
    </div>
  );
}
