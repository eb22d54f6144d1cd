# napari reads the copy in src/napari_malaria/. A test keeps the one at the top equal to it.
name: napari-malaria
display_name: napari-malaria
categories: [Annotation, Segmentation, Measurement]
contributions:
  commands:
    - id: napari-malaria.read
      title: Open a slide
      python_name: napari_malaria.viewer.reader:napari_get_reader
    - id: napari-malaria.write_marks
      title: Save points and shapes as marks
      python_name: napari_malaria.viewer.writers:write_marks
    - id: napari-malaria.write_tiles
      title: Save a layer of any size tile by tile
      python_name: napari_malaria.viewer.writers:write_tiles
    - id: napari-malaria.sample
      title: Open the simulated sample
      python_name: napari_malaria.viewer.reader:sample_layers
    - id: napari-malaria.thick_sample
      title: Open the simulated thick film
      python_name: napari_malaria.viewer.reader:thick_sample_layers
    - id: napari-malaria.cases
      title: Cases
      python_name: napari_malaria.viewer.docks.worklist.dock:CasesDock
    - id: napari-malaria.analyse
      title: Analyse
      python_name: napari_malaria.viewer.docks.analyse:AnalyseDock
    - id: napari-malaria.annotate
      title: Annotate
      python_name: napari_malaria.viewer.docks.annotate.dock:AnnotateDock
    - id: napari-malaria.report
      title: Report
      python_name: napari_malaria.viewer.docks.report.dock:ReportDock
    - id: napari-malaria.panels
      title: Panels
      python_name: napari_malaria.viewer.docks.panels.dock:PanelsDock
    - id: napari-malaria.segmentation
      title: Segmentation
      python_name: napari_malaria.viewer.docks.papers.segmentation:SegmentationDock
    - id: napari-malaria.unet_hue
      title: U-Net and hue
      python_name: napari_malaria.viewer.docks.papers.unet_hue:UnetHueDock
    - id: napari-malaria.lenet
      title: LeNet-5
      python_name: napari_malaria.viewer.docks.papers.lenet:LenetDock
    - id: napari-malaria.augmentation
      title: Augmentation
      python_name: napari_malaria.viewer.docks.learning.augmentation:AugmentationDock
    - id: napari-malaria.train
      title: Train
      python_name: napari_malaria.viewer.docks.learning.train:TrainDock
  readers:
    - command: napari-malaria.read
      accepts_directories: true
      filename_patterns: [
        "*.dzi", "*.svs", "*.qptiff", "*.zarr", "*.ndpi", "*.vms", "*.vmu", "*.scn", "*.mrxs", "*.svslide",
        "*.bif", "*.czi", "*.dcm", "*.avs", "*.xml", "*.jpg", "*.jpeg", "*.jpe", "*.jfif", "*.png", "*.bmp",
        "*.webp", "*.heic", "*.heif", "*.hif", "*.tif", "*.tiff", "*.btf", "*.tf8"
      ]
  writers:
    - command: napari-malaria.write_marks
      display_name: marks as CSV, GeoJSON for QuPath, or COCO
      layer_types: ["points?", "shapes?"]
      filename_extensions: [".csv", ".geojson", ".json"]
    - command: napari-malaria.write_tiles
      display_name: whole slide as tiled TIFF or DeepZoom
      layer_types: ["labels?", "image?"]
      filename_extensions: [".tif", ".tiff", ".dzi"]
  sample_data:
    - command: napari-malaria.sample
      key: simulated_smear
      display_name: Simulated thin smear
    - command: napari-malaria.thick_sample
      key: simulated_thick_film
      display_name: Simulated thick film
  widgets:
    - command: napari-malaria.cases
      display_name: Cases
    - command: napari-malaria.analyse
      display_name: Analyse
    - command: napari-malaria.annotate
      display_name: Annotate
    - command: napari-malaria.report
      display_name: Report
    - command: napari-malaria.panels
      display_name: Panels
    - command: napari-malaria.segmentation
      display_name: Segmentation
    - command: napari-malaria.unet_hue
      display_name: U-Net and hue
    - command: napari-malaria.lenet
      display_name: LeNet-5
    - command: napari-malaria.augmentation
      display_name: Augmentation
    - command: napari-malaria.train
      display_name: Train
