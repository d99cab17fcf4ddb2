import type { Node, NodeKey } from "../../api/schema";
import { number } from "../../format";
import { StateBadge } from "../../ui/Badge";
import { Clip } from "../../ui/Clip";
import { Usage } from "../../ui/marks";
import { Row, Table, type Column } from "../../ui/Table";
import { SUPPLIES } from "./NodeCard";
import type { Selection } from "./selection";

type NodeColumn = Column<Node, NodeKey>;

export function NodeTable({ nodes, selection }: { nodes: Node[]; selection: Selection }) {
  const columns: NodeColumn[] = [
    {
      title: "Node",
      sort: "name",
      cell: ({ name }) => (
        <label className="inline">
          <input type="checkbox" checked={selection.names.has(name)} onChange={() => selection.toggle(name)} />
          {name}
        </label>
      ),
    },
    { title: "State", sort: "state", cell: (node) => <StateBadge state={node.state} /> },
    { title: "Jobs", sort: "jobs", isNumber: true, cell: (node) => number(node.jobs) },
    ...SUPPLIES.flatMap(({ title, key, format }): NodeColumn[] => [
      { title, isNumber: true, cell: (node) => format(node[key].total) },
      {
        title: `${title} free`,
        sort: `free_${key}`,
        isNumber: true,
        cell: (node) => <Usage used={node[key].free} of={node[key].total} format={format} />,
      },
    ]),
    { title: "Comment", cell: (node) => <Clip text={node.comment} /> },
  ];
  return (
    <Table label="Nodes" columns={columns} sorting={{ sort: "name", order: "asc" }}>
      {nodes.map((node) => (
        <Row key={node.name} item={node} columns={columns} />
      ))}
    </Table>
  );
}
