import type { Supply } from "../../api/schema";
import { Panel } from "../../ui/layout";
import { Meter } from "../../ui/Meter";

interface Props {
  title: string;
  supply: Supply;
  format: (value: number) => string;
}

export function SupplyCard({ title, supply: { total, allocated, used, free }, format }: Props) {
  if (total === 0) {
    return (
      <Panel title={title}>
        <p className="muted">No node has any.</p>
      </Panel>
    );
  }
  const unavailable = Math.max(0, total - allocated - free);
  const parts = Object.entries({ used, allocated, free, unavailable: unavailable || null });
  return (
    <Panel title={title} actions={<span className="muted">{format(total)} in all</span>}>
      <div className="supply">
        <p>
          <strong>{Math.round((100 * allocated) / total)}%</strong> allocated
          {used != null && <>, {Math.round((100 * used) / total)}% used</>}
        </p>
        <Meter total={total} allocated={allocated} used={used} unavailable={unavailable} />
        <p className="legend">
          {parts.map(
            ([name, value]) =>
              value != null && (
                <span key={name}>
                  <i className={`swatch ${name}`} /> <b>{format(value)}</b> {name}
                </span>
              ),
          )}
        </p>
      </div>
    </Panel>
  );
}
