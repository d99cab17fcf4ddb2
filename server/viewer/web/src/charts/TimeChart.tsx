import type { EChartsOption } from "echarts";
import { byteUnit, number, time, type Maybe } from "../format";
import { Chart } from "./Chart";
import { axis, timeAxis, type Palette } from "./look";

interface Props {
  title: string;
  note?: string;
  /** What the values are. */
  name: string;
  times: number[];
  values: number[];
  isBytes?: boolean;
  /** Each value holds until the next time. */
  isStepped?: boolean;
  requested?: Maybe<number>;
}

export function TimeChart({ title, note, name, times, values, isBytes, isStepped, requested }: Props) {
  // Plotting in the unit shown puts the ticks on round numbers.
  const unit = isBytes ? byteUnit(Math.max(requested ?? 0, ...values)) : { name: "", size: 1 };
  const label = (value: unknown) => `${number(Number(value))} ${unit.name}`.trim();
  const line = (value: (index: number) => number) => ({
    type: "line" as const,
    symbol: "circle",
    showSymbol: times.length === 1,
    data: times.map((at, index) => [at * 1000, value(index) / unit.size]),
  });
  const option = (palette: Palette): EChartsOption => ({
    tooltip: {
      trigger: "axis",
      valueFormatter: label,
      axisPointer: { label: { formatter: ({ value }) => time(Number(value) / 1000) } },
    },
    legend: { icon: "roundRect" },
    xAxis: timeAxis(palette),
    yAxis: { ...axis(palette), type: "value", splitNumber: 4, axisLabel: { color: palette.muted, formatter: label } },
    series: [
      {
        ...line((index) => values[index] ?? 0),
        name,
        color: palette.accent,
        step: isStepped && "end",
        areaStyle: { opacity: 0.12 },
      },
      ...(requested
        ? [{ ...line(() => requested), name: "Requested", color: palette.warn, lineStyle: { type: "dashed" as const } }]
        : []),
    ],
  });
  return <Chart title={title} note={note} option={option} />;
}
