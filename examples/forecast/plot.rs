//! The observed series and the forecasts, as an SVG file.

use std::error::Error;

use plotters::prelude::*;

use crate::{FIRST_TEST_YEAR, FIRST_YEAR};

pub fn save(path: &str, observed: &[f32], forecasts: &[f32]) -> Result<(), Box<dyn Error>> {
    let canvas = SVGBackend::new(path, (1200, 420)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let top = observed.iter().chain(forecasts).copied().fold(0.0, f32::max);
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Yearly sunspot numbers", ("sans-serif", 24))
        .margin(16)
        .x_label_area_size(24)
        .y_label_area_size(40)
        .build_cartesian_2d(FIRST_YEAR..FIRST_YEAR + observed.len(), 0.0..1.05 * top)?;
    let font = ("sans-serif", 16);
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT)
        .label_style(font)
        .y_label_formatter(&|y| format!("{y:.0}"))
        .draw()?;

    for (label, first_year, values, colour) in [
        ("observed", FIRST_YEAR, observed, RGBColor(110, 110, 110)),
        ("forecast one year ahead", FIRST_TEST_YEAR, forecasts, RGBColor(213, 94, 0)),
    ] {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new((first_year..).zip(values.iter().copied()), style))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .label_font(font)
        .draw()?;
    Ok(canvas.present()?)
}
