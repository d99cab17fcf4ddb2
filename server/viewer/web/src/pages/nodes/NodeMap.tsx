import { memo, useMemo, useRef, useState, type KeyboardEvent, type MouseEvent } from "react";
import type { Node } from "../../api/schema";
import { NodeCard } from "./NodeCard";
import { NodeLegend } from "./NodeLegend";
import type { Selection } from "./selection";

/** More nodes than this are drawn as squares, with a card for the one under the pointer. */
const MOST_CARDS = 48;

const cellId = (index: number) => `node-${index}`;

/** Squares shrink so that the map stays near one screen. */
function squares(nodes: number) {
  const side = `${Math.max(6, Math.min(28, Math.floor(Math.sqrt(400_000 / nodes))))}px`;
  return { gridTemplateColumns: `repeat(auto-fill, ${side})`, gridAutoRows: side };
}

function indexAt({ target }: MouseEvent) {
  const index = (target as HTMLElement).closest<HTMLElement>("[data-index]")?.dataset.index;
  return index === undefined ? undefined : Number(index);
}

/** One listbox with one stop for Tab and one set of handlers, however many nodes there are. */
export function NodeMap({ nodes, selection }: { nodes: Node[]; selection: Selection }) {
  const [wanted, setCursor] = useState(0);
  const [peeked, setPeeked] = useState<number>();
  const anchor = useRef(0);
  const cursor = Math.min(wanted, nodes.length - 1);
  const isDense = nodes.length > MOST_CARDS;

  function choose(index: number, isRange: boolean) {
    const range = nodes.slice(Math.min(anchor.current, index), Math.max(anchor.current, index) + 1);
    if (isRange) selection.add(range.map((node) => node.name));
    else selection.toggle(nodes[index]!.name);
    anchor.current = index;
    setCursor(index);
  }

  function onKeyDown(event: KeyboardEvent) {
    const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
    const steps: Record<string, number> = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -across,
      ArrowDown: across,
      Home: -Infinity,
      End: Infinity,
    };
    const step = steps[event.key];
    if (step) {
      const next = Math.max(0, Math.min(cursor + step, nodes.length - 1));
      setCursor(next);
      setPeeked(next);
      document.getElementById(cellId(next))?.scrollIntoView({ block: "nearest" });
    } else if (event.key === " " || event.key === "Enter") choose(cursor, event.shiftKey);
    else if (event.key === "Escape") selection.clear();
    else return;
    event.preventDefault();
  }

  const { names } = selection;
  const cells = useMemo(
    () =>
      nodes.map((node, index) => (
        <Cell
          key={node.name}
          node={node}
          index={index}
          isDense={isDense}
          isSelected={names.has(node.name)}
          isCursor={index === cursor}
        />
      )),
    [nodes, isDense, names, cursor],
  );
  const counts = useMemo(() => {
    const tally: Record<string, number> = {};
    for (const { state } of nodes) tally[state] = (tally[state] ?? 0) + 1;
    return tally;
  }, [nodes]);

  return (
    <>
      <div className="foot">
        {isDense ? (
          <NodeLegend counts={counts} />
        ) : (
          <p className="legend">
            {["used", "allocated", "free", "unavailable"].map((part) => (
              <span key={part}>
                <i className={`swatch ${part}`} /> {part}
              </span>
            ))}
          </p>
        )}
        <p className="legend">Click, or use the arrow keys and Space, to select. Shift selects a range.</p>
      </div>
      <div className={`map ${isDense ? "dense" : ""} ${names.size > 0 ? "narrowed" : ""}`}>
        <div
          role="listbox"
          aria-label="Nodes"
          aria-multiselectable
          aria-activedescendant={cellId(cursor)}
          tabIndex={0}
          style={isDense ? squares(nodes.length) : undefined}
          onKeyDown={onKeyDown}
          onMouseOver={(event) => setPeeked(indexAt(event) ?? peeked)}
          onClick={(event) => {
            const index = indexAt(event);
            if (index !== undefined) choose(index, event.shiftKey);
          }}
        >
          {cells}
        </div>
        {isDense && <NodeCard node={nodes[peeked ?? cursor] ?? nodes[cursor]!} />}
      </div>
    </>
  );
}

interface CellProps {
  node: Node;
  index: number;
  isDense: boolean;
  isSelected: boolean;
  isCursor: boolean;
}

const Cell = memo(function Cell({ node, index, isDense, isSelected, isCursor }: CellProps) {
  return (
    <div
      role="option"
      id={cellId(index)}
      data-index={index}
      aria-label={`${node.name}, ${node.state}`}
      aria-selected={isSelected}
      className={`${isDense ? node.state : ""} ${isCursor ? "cursor" : ""}`}
    >
      {!isDense && <NodeCard node={node} />}
    </div>
  );
});
