//! The observations, and the solutions before and after the fit, as an SVG file.

use std::error::Error;

use plotters::prelude::*;
use tracewright::Tensor;

/// `curves` are the populations at `times` for the guess and for the fit.
pub fn save(
    path: &str,
    (observed_at, observed): (&Tensor, &Tensor),
    times: &Tensor,
    [guess, fit]: &[Tensor; 2],
) -> Result<(), Box<dyn Error>> {
    let canvas = SVGBackend::new(path, (900, 420)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let top: f64 = guess.maximum(fit).max().item();
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Observed populations (dots) and solutions", ("sans-serif", 24))
        .margin(16)
        .x_label_area_size(24)
        .y_label_area_size(40)
        .build_cartesian_2d(0.0..times.max().item::<f64>(), 0.0..1.05 * top)?;
    let font = ("sans-serif", 16);
    chart.configure_mesh().light_line_style(TRANSPARENT).label_style(font).draw()?;

    let species = [("prey", RGBColor(0, 114, 178)), ("predators", RGBColor(213, 94, 0))];
    for (column, (name, colour)) in species.into_iter().enumerate() {
        let points = |times: &Tensor, populations: &Tensor| {
            times.to_vec::<f64>().into_iter().zip(populations.at((.., column)).to_vec::<f64>())
        };
        for (label, curve, opacity) in [("guess", guess, 0.3), ("fit", fit, 1.0)] {
            let style = colour.mix(opacity).stroke_width(2);
            chart
                .draw_series(LineSeries::new(points(times, curve), style))?
                .label(format!("{name}, {label}"))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let dot = |point| Circle::new(point, 4, colour.filled());
        chart.draw_series(points(observed_at, observed).map(dot))?;
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .label_font(font)
        .draw()?;
    Ok(canvas.present()?)
}
